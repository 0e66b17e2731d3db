import shutil

import numpy as np
import pytest
from helpers import document, linked_ids

from kbexpand import KnowledgeBase
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.model.config import Method
from kbexpand.store.store import Store

FAMOUS = {
    "id": "player",
    "name": "Michael Jordan",
    "description": "An American basketball player who won six championships with the Chicago Bulls.",
    "counts": {"wiki": {"Michael Jordan": 900, "Jordan": 120}},
}
NEW = {
    "id": "professor",
    "name": "Michael Jordan",
    "description": "A professor at Berkeley who studies machine learning and Bayesian statistics.",
}


def test_a_new_entity_beats_its_famous_namesake_only_in_its_own_context(sample_kb):
    sample_kb.register([FAMOUS])
    lecture = document("Michael Jordan gave a lecture on machine learning and statistics.", "Michael Jordan")
    game = document("Michael Jordan scored 40 points as the Bulls won the game.", "Michael Jordan")
    sample_kb.register([NEW])
    assert linked_ids(sample_kb, lecture, game) == ["professor", "player"]


def test_a_population_is_not_weighed_against_a_count_of_links(sample_original, tmp_path):
    game = document("Jordan scored 40 points as the Bulls won the game.", "Jordan")
    scores = []
    for people in (10, 10_000_000):
        kb = KnowledgeBase(shutil.copytree(sample_original, tmp_path / str(people)))
        kb.register([FAMOUS, {"id": "town", "name": "Jordan", "popularity": people}])
        (mention,) = kb.link([game], top_k=2)[0].mentions
        scores.append({alternative.id: alternative.score for alternative in mention.alternatives})
    assert scores[0] == scores[1]
    assert scores[0]["player"] > scores[0]["town"]


@pytest.mark.parametrize("name", ["Qwzx Vrabble", "Helga Lindqvist", "Mercury Okafor", "Sun Valley Dental"])
def test_a_name_unrelated_to_every_entity_gives_null(sample_kb, name):
    assert linked_ids(sample_kb, document(f"We wrote to {name} about the invoice.", name)) == [None]


@pytest.mark.parametrize(
    ("text", "surface", "entity"),
    [
        ("Boats sail up the Amazon Rivver through the rainforest.", "Amazon Rivver", "Amazon River"),
        ("Two jaguars hunted deer in the rainforest.", "jaguars", "Jaguar (animal)"),
        ("The probe flew towards the Sun.", "the Sun", "Sun"),
        ("NASA's rockets carry astronauts.", "NASA's", "NASA"),
    ],
)
def test_other_forms_of_a_name_link(sample_kb, text, surface, entity):
    assert linked_ids(sample_kb, document(text, surface)) == [entity]


def test_another_number_is_another_product_and_not_a_typo(sample_kb):
    sample_kb.register([{"id": "x200", "name": "Acme X200"}])
    documents = [document(f"The {name} broke.", name) for name in ("Acme X300", "Acmee X200")]
    assert linked_ids(sample_kb, *documents) == [None, "x200"]


def test_the_span_of_a_sentence_is_a_name_too(sample_kb):
    text = document("Big Blue sells mainframe computers to banks.", "Big Blue")
    sample_kb.register([{"id": "ibm", "name": "IBM", "description": "A maker of computers."}])
    assert linked_ids(sample_kb, text) == [None]
    sample_kb.edit("ibm", add_sentences=[{"text": "Big Blue built a new mainframe.", "start": 0, "end": 8}])
    assert linked_ids(sample_kb, text) == ["ibm"]


def test_a_long_form_counts_even_where_it_is_no_mention(sample_kb):
    people = {"Marie Curie": "A physicist.", "Pierre Curie": "A physicist."}
    sample_kb.register({"id": name, "name": name, "description": text} for name, text in people.items())
    for name in people:
        text = f"{name} worked in Paris. Later Curie won a prize."
        short = {"text": text, "mentions": [{"start": text.rindex("Curie"), "end": text.rindex("Curie") + 5}]}
        assert linked_ids(sample_kb, short) == [name]


@pytest.mark.parametrize("counts", [{}, {"wiki": {"John Smith": 3}}])
def test_a_registered_entity_is_linked_among_hundreds_of_bearers(sample_kb, counts):
    crowd = [
        {"id": f"s{n}", "name": "John Smith", "description": "A clerk.", "counts": counts} for n in range(300)
    ]
    sample_kb.register(crowd[:150])
    sample_kb.register([{"id": "new", "name": "John Smith", "description": "A beekeeper who sells honey."}])
    sample_kb.register(crowd[150:])
    text = "John Smith, the beekeeper, sells honey from his hives."
    assert linked_ids(sample_kb, document(text, "John Smith")) == ["new"]


def test_nested_and_repeated_mentions_keep_their_order(sample_kb):
    text = "Brazil has the Amazon River, and Brazil is large."
    spans = [(33, 39), (15, 27), (15, 21), (0, 6), (15, 27)]
    (linked,) = sample_kb.link([{"text": text, "mentions": [{"start": s, "end": e} for s, e in spans]}])
    assert [(m.start, m.end) for m in linked.mentions] == spans
    assert [m.link.id for m in linked.mentions] == ["Brazil", *["Amazon River"] * 2, "Brazil", "Amazon River"]


def test_the_hyperlink_estimate_weighs_more_with_more_sentences(empty_kb, tmp_path):
    sentences = [{"text": f"name0 filler{n}", "start": 0, "end": 5} for n in range(3)]
    empty_kb.register(
        {"id": str(n), "name": "name0", "description": "topic0word0", "sentences": sentences[:n]}
        for n in (0, 1, 3)
    )
    view = Store(tmp_path / "kb").snapshot()
    entities = sorted(view.stored(view.locate("013").values()).values(), key=lambda entity: entity.id)

    def shares(ensemble):
        return [
            np.linalg.lstsq(v[1:].T, v[0])[0][1]
            for v in Candidates(None, [], entities, [], method=Method(ensemble=ensemble)).vectors()
        ]

    assert shares("mean") == pytest.approx([0, 0.5, 0.5], abs=1e-3)
    assert pytest.approx(shares("evidence")[0], abs=1e-3) == 0
    assert 0.01 < shares("evidence")[1] < shares("evidence")[2] - 0.01


@pytest.mark.parametrize(
    ("name", "text", "surface"),
    [
        ("Kerridane", "Kerridane Names New Chief Financial Officer", "Kerridane"),
        ("Tolvex-Marr", "Tolvex-Marr postponed its annual meeting until May.", "Tolvex-Marr"),
        ("Quorvane Industries", "Analysts expect Quorvane to cut its dividend.", "Quorvane"),
    ],
)
def test_a_distinctive_name_links_where_its_sentence_says_nothing_of_it(sample_kb, name, text, surface):
    sample_kb.register([{"id": "maker", "name": name, "description": "A maker of valves and pumps in Ohio."}])
    assert linked_ids(sample_kb, document(text, surface)) == ["maker"]


def test_a_namesake_without_a_description_is_not_ruled_out(sample_kb):
    bare, described = {"id": "bare", "name": "Halcyon"}, {"id": "described", "name": "Halcyon"}
    sample_kb.register([bare, described | {"description": "A hotel by the sea."}])
    (linked,) = sample_kb.link([document("We asked about Halcyon.", "Halcyon")], top_k=2)
    assert {link.id for link in linked.mentions[0].alternatives if link.score > 0.1} == {"bare", "described"}
