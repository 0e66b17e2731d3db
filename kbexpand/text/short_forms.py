"""Short names: acronyms, surnames, and abbreviations that a text defines."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import regex

from kbexpand.text.folding import fold
from kbexpand.text.word_lists import word_list

POSSESSIVE = regex.compile(r"['’]s$")
_LONG_FORMS = 8
"""The longer names that one short name may stand for."""
_CAPITALISED = r"\p{Lu}(?:[\w'’-]{1,30}|\.)"
_LONG_NAME = regex.compile(
    rf"\b{_CAPITALISED}(?: (?:(?:of|for|and|the|de|van|von) ){{0,2}}{_CAPITALISED}){{1,8}}"
)
_OPENS_SENTENCE = regex.compile(r"(?<=(?:^|[.!?:\n])[\s\"“'(]{0,4})")
_SHORT = r"(?=[^\s()]{0,9}\p{Lu})\w[\w&./-]{0,9}\w"
_SHORT_IN_BRACKETS = regex.compile(rf"\s?\(\s?[\"“]?({_SHORT})[\"”]?\s?[;,)]")
_LONG_IN_BRACKETS = regex.compile(rf"\b({_SHORT}) \(([^()\n]{{5,120}})\)")
_CLAUSE_BEFORE = regex.compile(r"(?r)(?:(?!\.\s\p{Lu}|\n\n)[^()\[\];:]){1,160}\Z")
_TOKEN = regex.compile(r"\w[\w&/-]*")

Words = tuple[str, ...]


def initials(words: Sequence[str]) -> set[str]:
    """A name's acronyms, with and without its short words."""
    forms = {"".join(word[0] for word in words if len(word) > shortest) for shortest in (0, 2, 3)}
    return {form for form in forms if len(form) > 1}


def short_forms(words: Words) -> set[Words]:
    """What a name of these folded words may be cut to: a beginning, an end, or its initials."""
    if not 1 < len(words) <= 12:
        return set()
    parts = {part for cut in range(1, len(words)) for part in (words[:cut], words[cut:])}
    return parts | {(acronym,) for acronym in initials(words)}


def bare(surface: str) -> str:
    """Without a leading article or title, and without a possessive."""
    words, lists = (
        POSSESSIVE.sub("", surface).split(),
        (word_list("en/titles"), word_list("en/function-words")),
    )
    while len(words) > 1 and any(words[0].lower().removesuffix(".") in listed for listed in lists):
        del words[0]
    return " ".join(words)


def long_forms(text: str, surfaces: Iterable[str], is_known: Callable[[str], object]) -> dict[str, list[str]]:
    """For each surface, the names in the text that it may be short for: 'Marie Curie' for 'Curie'."""
    surfaces = list(surfaces)
    names = dict.fromkeys(surfaces)
    for match in _LONG_NAME.finditer(text):
        name = bare(match[0])
        opens = name == match[0] and _OPENS_SENTENCE.match(text, match.start())
        if not opens or is_known(name):  # 'Later Curie' is no name.
            names[name] = None
    longer: defaultdict[Words, list[str]] = defaultdict(list)
    for name in (name for name in names if not name.islower()):
        for short in short_forms(fold(name)):
            longer[short].append(name)
    return {s: [] if s.islower() else longer[fold(bare(s))][:_LONG_FORMS] for s in surfaces}


def definitions(text: str, spans: Iterable[tuple[int, int]] = ()) -> dict[str, str]:
    """What each abbreviation stands for, from 'chronic kidney disease (CKD)' or the other way round.

    One of `spans` that ends at the bracket may have the letters in any order: 'myotonic dystrophy (DM)'.
    """
    found: dict[str, str] = {}
    starts = {end: start for start, end in sorted(spans, reverse=True)}
    for match in _SHORT_IN_BRACKETS.finditer(text):
        short = match[1]
        end = match.start()
        clause = _CLAUSE_BEFORE.search(text[max(0, end - 160) : end])
        long = _spelt_out(short, clause[0]) if clause else None
        if (
            not long
            and end in starts
            and set(short.lower()) <= set((span := text[starts[end] : end]).lower())
        ):
            long = span
        if long and _is_short_for(short, long):
            found.setdefault(short, " ".join(long.split()))
    for short, long in _LONG_IN_BRACKETS.findall(text):
        if _spelt_out(short, long) == long and _is_short_for(short, long):
            found.setdefault(short, long)
    return found


def _spelt_out(short: str, before: str) -> str | None:
    """The shortest end of `before` that has the letters in order, the first at the start of a word.

    This is the method of Schwartz and Hearst.
    """
    at = len(before)
    for left, letter in reversed(list(enumerate(filter(str.isalnum, short.lower())))):
        at -= 1
        while at >= 0 and (before[at].lower() != letter or (not left and before[at - 1 : at].isalnum())):
            at -= 1
        if at < 0:
            return None
    return before[at:].strip()


def _is_short_for(short: str, long: str) -> bool:
    """Most words must give their initial, so 'University of Washington (USA)' defines nothing."""
    words = [word for word in fold(long) if word not in word_list("en/function-words")]
    given = sum(word[0] in short.lower() for word in words)
    looks_short = sum(map(str.isupper, short)) > 1 or len(short) <= 3
    return looks_short and len(long) > len(short) + 1 and short not in long and 2 * given > len(words)


def expanded(surface: str, defined: dict[str, str]) -> str:
    """The surface with its abbreviations spelt out, unless it holds their long forms already."""

    def spell(token: regex.Match[str]) -> str:
        long = defined.get(token[0]) or defined.get(token[0].removesuffix("s"))
        return token[0] if not long or long in " ".join(surface.split()) else long

    return (defined.get(surface) or _TOKEN.sub(spell, surface)) if defined else surface
