import pytest
from helpers import quick
from hypothesis import given
from hypothesis import strategies as st

from kbexpand import KnowledgeBase

CATALOGUE = {
    "Target": "An American chain of discount department stores.",
    "Apple": "An American technology company that makes the iPhone and Mac computers.",
    "It": "A horror novel by Stephen King about a clown.",
    "Time": "An American weekly news magazine.",
    "May": "A 2002 horror film.",
    "Paris": "The capital of France.",
    "Ibuprofen": "A drug that relieves pain and fever.",
    "Marie Curie": "A Polish and French physicist who studied radioactivity.",
    "World Health Organization": "The agency of the United Nations for public health.",
    "McDonald's": "A chain of hamburger restaurants.",
    "United States": "A country in North America.",
}


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    kb = KnowledgeBase.create(tmp_path_factory.mktemp("raw") / "kb")
    kb.register({"id": name, "name": name, "description": text} for name, text in CATALOGUE.items())
    kb.edit("United States", add_aliases=["U.S."])
    return kb


def found(kb, text):
    return [(text[m.start : m.end], m.link and m.link.id) for m in kb.link([{"text": text}])[0].mentions]


@pytest.mark.parametrize(
    "text",
    [
        "It rained all day, and we had no time for an apple.",
        "Target the weakest link first.",
        "Time heals most wounds.",
        "Apple trees blossom in spring.",
        "May we come in? We arrived on Monday, and I was tired.",
        "Last night 40 people waited. However, nobody came.",
        "Prices Rise Again As Winter Comes",
    ],
)
def test_ordinary_words_are_not_mentions(kb, text):
    assert found(kb, text) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Apple released a new iPhone.", [("Apple", "Apple")]),
        ("Target opened ten discount stores.", [("Target", "Target")]),
        ("She bought socks at Target.", [("Target", "Target")]),
        ("Take ibuprofen for the pain.", [("ibuprofen", "Ibuprofen")]),
        ("Marie Curie's lab was in Paris.", [("Marie Curie", "Marie Curie"), ("Paris", "Paris")]),
        (
            "We ate at McDonald’s in the U.S. again.",
            [("McDonald’s", "McDonald's"), ("U.S.", "United States")],
        ),
        (
            "The World Health Organization met. Doctors trust the WHO.",
            [
                ("World Health Organization", "World Health Organization"),
                ("WHO", "World Health Organization"),
            ],
        ),
        ("Off to Paris😀 now", [("Paris", "Paris")]),
        ("We ❤️Paris🇫🇷 and 👍🏽Marie Curie!", [("Paris", "Paris"), ("Marie Curie", "Marie Curie")]),
        ("Professor Curie studied radium.", [("Curie", "Marie Curie")]),
    ],
)
def test_known_names_are_found(kb, text, expected):
    assert [pair for pair in found(kb, text) if pair[1]] == expected


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Yesterday Ada Okafor joined Blue Harbour Robotics.", ["Ada Okafor", "Blue Harbour Robotics"]),
        (
            "Blue Sky Robotics hired Dr. J. R. van der Berg.",
            ["Blue Sky Robotics", "J. R. van der Berg"],
        ),
        ("The singer Paris Okafor left the University of Tartu.", ["Paris Okafor", "University of Tartu"]),
        ("Tom Curie sells cars. Curie is rich.", ["Tom Curie", "Curie"]),
    ],
)
def test_people_and_organisations_that_are_absent_get_a_null_link(kb, text, names):
    assert found(kb, text) == [(name, None) for name in names]


@pytest.mark.parametrize(
    ("name", "description", "name_use", "ordinary_use"),
    [
        ("Shell", "An oil company.", "drills new wells.", "fragments covered the beach."),
        ("Visa", "A payment network.", "charges shops a fee.", "applications take weeks."),
    ],
)
def test_meaning_tells_whether_a_first_word_is_a_name(tmp_path, name, description, name_use, ordinary_use):
    kb = KnowledgeBase.create(tmp_path / "kb")
    kb.register([{"id": "x", "name": name, "description": description}])
    assert found(kb, f"{name} {name_use}") == [(name, "x")]
    assert found(kb, f"{name} {ordinary_use}") == []


def test_a_name_is_found_as_soon_as_it_is_registered(sample_kb):
    text = "Investors like Zorblax Dynamics and its warehouse robots."
    assert found(sample_kb, text) == [("Zorblax Dynamics", None)]
    sample_kb.register([{"id": "z", "name": "Zorblax Dynamics", "description": "A maker of robots."}])
    assert found(sample_kb, text) == [("Zorblax Dynamics", "z")]


PIECES = [
    "Paris",
    "Marie",
    "Curie",
    "of",
    "van",
    "J",
    "the",
    "The",
    "U.S.",
    "Bank",
    "東京",
    "40",
    "Inc",
    "'s",
]


@quick
@given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([" ", " ", ". ", "-", "\n", "", "."]))))
def test_found_mentions_are_in_order_and_never_overlap(kb, pieces):
    text = "".join(word + gap for word, gap in pieces)
    offsets = [offset for m in kb.link([{"text": text}])[0].mentions for offset in (m.start, m.end)]
    assert offsets == sorted(offsets)
    assert all(0 <= offset <= len(text) for offset in offsets)


@pytest.mark.parametrize("alias", ["TtR", "T&T", "RX4"])
def test_a_catalogues_alias_links_though_it_is_nothing_like_the_name(sample_kb, alias):
    game = {"id": "game", "name": "Ticket to Ride", "description": "Claim railway routes between cities."}
    sample_kb.register([game | {"aliases": [alias]}])
    (linked,) = sample_kb.link([{"text": f"The students asked for {alias}, but it was on loan."}])
    assert [mention.link and mention.link.id for mention in linked.mentions] == ["game"]
