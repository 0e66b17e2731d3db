"""Short lists of English words that wear a capital without being names. Other languages go without."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DETERMINERS = _words("a an the my your our his her its their this these those some any every all no")
FUNCTION_WORDS = DETERMINERS | _words(
    """i me we us you he him she it they them that who whom whose which what when where why how there here
    and or but nor so yet if as because although though while whereas since unless until once than then
    in on at by for from to of with without into onto over under about above below between among against
    after before during through across along around behind beyond despite near per via within up down out
    is are was were be been being am do does did has have had can could would should shall must might
    not yes both each either neither many most much more few several such other another one two three
    also just only even still now today tonight yesterday tomorrow however meanwhile please ok"""
)
CALENDAR = _words(
    """monday tuesday wednesday thursday friday saturday sunday january february march april may june july
    august september october november december jan feb mar apr jun jul aug sep sept oct nov dec"""
)
TITLES = _words(
    """mr mrs ms miss dr prof professor sir dame rev president vice prime minister chancellor secretary
    senator sen rep representative congressman congresswoman governor gov mayor ambassador judge premier
    gen col lt sgt capt lieutenant colonel sergeant captain admiral commander spokesman spokeswoman
    chairman chairwoman chief executive officer director manager coach founder deputy former ceo cfo cto"""
)
PARTICLES = _words("de del della di da du dos van von der den bin ibn al el la le &")
"""These may stand inside a name."""
COMPANY_FORMS = _words("inc corp corporation co ltd llc plc gmbh ag sa")
INSTITUTIONS = _words(
    """university college institute bank department ministry museum school society academy council board
    association federation centre center bureau office church committee commission union league"""
)
"""A name may go on with 'of' or 'for' after one of these."""

# Between these two lies the direction in a model's word embeddings that tells names from other words.
NAME_LIKE = _words(
    """john maria ahmed chen olga peter susan carlos anna david smith garcia kim patel johnson miller
    ivanov wong murphy schmidt london tokyo texas brazil kenya berlin sydney india chicago ontario
    toyota microsoft siemens nato sony boeing reuters harvard french mexican islam yankees amazon"""
)
ORDINARY = _words(
    """table water people make quickly green often meet visit buy said running house small idea police
    report prices shares experts new last early try call think analysts market weather officials according
    recently built doctors sales earlier food children work rain critics later growth good take customers
    soldiers aircraft iron animals poets games castle players bones engines medicine regions strange"""
)
