"""Labels: what they do to links, and how they last."""

import json
import shutil

import pytest
from helpers import SAMPLE, document, linked_ids, quick, read_lines, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st

from kbexpand import Client, Entity, InputError, KnowledgeBase
from kbexpand.kb.writer import Writer, remove
from kbexpand.pipelines.reencode import reencode
from kbexpand.records.labels import LABEL_PREFIX
from kbexpand.store.verify import faults
from rig.serving import TOKEN

FOREST = "Deforestation in the Amazon reached a record last year."
SHOP = {"id": "shop", "name": "Amazon", "description": "An American online retailer."}
JAGUARS = [
    {"id": "cat", "name": "Jaguar", "description": "A big spotted cat of the Americas."},
    {"id": "car", "name": "Jaguar", "description": "A British maker of luxury cars.", "attributes": {"a": 1}},
]


@pytest.fixture
def kb(sample_kb):
    for link in (link for name in ("Amazon", "Jaguar") for link in sample_kb.search(name)):
        if link.name.startswith(("Amazon", "Jaguar")) and sample_kb.get(link.id):
            sample_kb.delete(link.id)
    sample_kb.register([SHOP, *JAGUARS])
    return sample_kb


def found(kb, text):
    (linked,) = kb.link([{"text": text}])
    return {text[m.start : m.end]: m.link and m.link.id for m in linked.mentions}


def test_a_null_label_holds_in_like_contexts_and_in_no_other(kb):
    texts = FOREST, "Deforestation of the Amazon rose again.", "Amazon raised its prices."
    asked = [document(text, "Amazon") for text in texts]
    assert linked_ids(kb, *asked) == ["shop"] * 3
    kb.teach([document(FOREST, "Amazon", entity=None)])
    assert linked_ids(kb, *asked) == [None, None, "shop"]
    assert found(kb, FOREST)["Amazon"] is None


def test_a_null_label_covers_the_name_inside_its_span(kb):
    kb.teach([document(FOREST, "the Amazon", entity=None)])
    assert (found(kb, FOREST).get("Amazon"), found(kb, "Amazon raised its prices.")["Amazon"]) == (
        None,
        "shop",
    )


def test_a_label_decides_its_own_sentence_wherever_that_stands(kb):
    text = "The Jaguar hunts in the forest."
    kb.teach([document(text, "Jaguar", entity="car")])
    wrapped = "It rains.  The Jaguar hunts \nin the forest. So?"
    (linked,) = kb.link([document(wrapped, "Jaguar")], explain=True)
    link = linked.mentions[0].link
    assert (link.id, link.score, link.explanation["labels"] > 0) == ("car", 1, True)
    assert linked_ids(kb, document(text, "Jaguar", candidates=["cat"])) == ["cat"]
    kb.forget(kb.labels()[0].id)
    assert linked_ids(kb, document(text, "Jaguar")) == ["cat"]


def test_one_correction_leaves_the_namesake_its_links(kb):
    texts = [
        "The Jaguar hunts near the river.",
        "A Jaguar swam across the river at night.",
        "The Jaguar stalked a deer through the jungle.",
        "The Jaguar is the largest cat of the Americas.",
        "The Jaguar slept in a tree near the water.",
        "The Jaguar broke the turtle's shell with one bite.",
    ]
    asked = [document(text, "Jaguar") for text in texts]
    before = linked_ids(kb, *asked)
    assert before.count("cat") >= 5
    kb.teach([document("The Jaguar broke down near the river.", "Jaguar", entity="car")])
    assert [id_ for id_, was in zip(linked_ids(kb, *asked), before, strict=True) if was == "cat"] == [
        "cat"
    ] * before.count("cat")


def test_labels_of_absent_answers_lower_other_scores_until_they_are_undone(kb):
    def score():
        (linked,) = kb.link([document("We fly to Jupitr.", "Jupitr")], always_link=True)
        return linked.mentions[0].link.score

    names = [entity["name"] for entity in read_lines(SAMPLE / "entities.jsonl")]
    lessons = [document(f"We saw {name}o.", f"{name}o", entity=None) for name in names if name != "Jupiter"]
    untaught = score()
    kb.teach(lessons[:10])
    after_ten = score()
    version = kb.teach(lessons[10:])
    assert score() < after_ten < untaught
    kb.rollback(version)
    assert score() == after_ten
    kb._engine.forget(*(label.id for label in kb.labels()))
    assert score() == untaught


def test_null_labels_of_some_names_leave_other_unknown_names_found(kb):
    names = "Edda Thornquist", "Odo Brenwick", "Tessaly Mills"
    kb.teach([document(f"We met {name} there.", name, entity=None) for name in names])
    kb.teach([document("Kind Regards, Ann", "Kind Regards", entity=None, is_name=False)])
    assert set(found(kb, "Then Corwin Ashlock wrote to Perrin Vastergaard.")) == {
        "Corwin Ashlock",
        "Perrin Vastergaard",
    }


def test_many_labels_of_one_namesake_leave_the_other_its_mentions(kb):
    cars = (f"He {verb} the Jaguar." for verb in ("parked", "washed", "sold", "leased", "drove", "crashed"))
    kb.teach([document(text, "Jaguar", entity="car") for text in cars])
    texts = "The Jaguar hunts deer in the rainforest.", "A Jaguar gave birth to two cubs at the zoo."
    assert linked_ids(kb, *(document(text, "Jaguar") for text in texts)) == ["cat", "cat"]


def test_labels_tell_apart_namesakes_of_which_nothing_else_is_known(kb):
    kb.register([{"id": id_, "name": "Falcon"} for id_ in "ab"])
    lessons = {"a": "My Falcon makes great coffee.", "b": "I ride my Falcon to work."}
    kb.teach([document(text, "Falcon", entity=id_) for id_, text in lessons.items()])
    texts = "The Falcon pulls a fine espresso.", "She rides a Falcon to the office."
    assert linked_ids(kb, *(document(text, "Falcon") for text in texts)) == ["a", "b"]


def test_a_defined_abbreviation_is_tipped_by_its_labels_but_keeps_its_definition(kb):
    kb.register([{"id": id_, "name": "Chronic kidney disease"} for id_ in "ab"])
    kb.register([{"id": "c", "name": "Completely knocked down"}])
    text = "Patients with CKD need dialysis."
    texts = (
        "Patients with CKD often need dialysis. We study chronic kidney disease (CKD).",
        "The plant needs CKD kits. Its cars come completely knocked down (CKD).",
    )
    asked = [document(text, "CKD") for text in texts]
    for id_ in "ab":
        kb.teach([document(text, "CKD", entity=id_)])
        (kidney, cars) = kb.link(asked, explain=True)
        assert (kidney.mentions[0].link.id, cars.mentions[0].link.id) == (id_, "c")
        assert kidney.mentions[0].link.explanation["labels"] > 0


def test_a_taught_surface_is_found_and_linked_but_is_no_part_of_the_entity(kb):
    text = "We ordered it from the everything store on Monday."
    kb.teach([document(text, "everything store", entity="shop")])
    assert found(kb, text)["everything store"] == "shop"
    assert linked_ids(kb, document("The Everything Store hires.", "Everything Store")) == ["shop"]
    assert kb.get("shop") == Entity(**SHOP)


def test_a_null_label_keeps_what_is_no_name_out_of_raw_text_and_suggestions(kb, run, sample_path):
    text = "We met Zorvan Quillfeather in the hall."
    suggest = "suggest", "--text", text, "--kb", sample_path
    assert "Zorvan Quillfeather" in found(kb, text) and "Zorvan" in run(*suggest)[1]
    kb.teach([document("Signed, Zorvan Quillfeather", "Zorvan Quillfeather", entity=None)])
    assert "Zorvan Quillfeather" not in found(kb, text) and "Zorvan" not in run(*suggest)[1]


def test_a_name_that_is_none_of_ours_stays_a_mention_and_is_suggested(kb, run, sample_path):
    text = "We sent it by the blue courier on Monday."
    kb.teach([document(text, "blue courier", entity=None, is_name=True)])
    assert found(kb, text)["blue courier"] is None
    assert "blue courier" in run("suggest", "--text", text, "--kb", sample_path)[1]
    assert kb.labels()[0].mentions[0].is_name is True
    kb.teach([document(text, "blue courier", entity=None, is_name=False)])
    assert "blue courier" not in found(kb, text)
    assert "blue courier" not in run("suggest", "--text", text, "--kb", sample_path)[1]


@pytest.mark.parametrize("why", [{}, {"is_name": True}])
def test_a_null_label_does_not_block_an_entity_that_gets_the_name_later(kb, why):
    text = "We met Zorvan Quillfeather in the hall."
    texts = text, "We met Zorvan Quillfeather in the lobby."
    lesson = [document(text, "Zorvan Quillfeather", entity=None, **why)]
    kb.teach(lesson)
    kb.register([{"id": "zq", "name": "Zorvan Quillfeather", "description": "A person."}])
    assert [found(kb, text).get("Zorvan Quillfeather") for text in texts] == ["zq", "zq"]
    kb.teach(lesson)
    assert found(kb, text).get("Zorvan Quillfeather") is None
    (alike,) = kb.link([document(texts[1], "Zorvan Quillfeather")], always_link=True, explain=True)
    assert alike.mentions[0].link.explanation["labels"] < -3


def test_a_null_label_goes_on_ruling_out_the_entity_that_it_was_taught_against(kb):
    asked = document(FOREST, "Amazon")
    kb.teach([document(FOREST, "Amazon", entity=None, is_name=True)])
    kb.register([{"id": "forest", "name": "Amazon", "description": "The rainforest of South America."}])
    assert linked_ids(kb, asked, document("Amazon raised its prices.", "Amazon")) == ["forest", "shop"]
    kb.delete("forest")
    kb.register([{"id": "heir", "name": "Amazon Inc."}])
    kb.merge("shop", "heir")
    assert linked_ids(kb, asked) == [None]


def test_an_alias_lifts_a_null_label_and_a_label_in_another_context_does_not(kb):
    texts = "We sent it by the blue courier on Monday.", "Ask the blue courier, who sells books."
    asked = document(texts[0], "blue courier")
    kb.teach([document(texts[0], "blue courier", entity=None, is_name=True)])
    version = kb.teach([document(texts[1], "blue courier", entity="shop")])
    assert linked_ids(kb, asked) == [None]
    kb.rollback(version)
    kb.edit("shop", add_aliases=["blue courier"])
    assert linked_ids(kb, asked) == ["shop"]


def test_an_entitys_name_that_is_no_name_in_one_context_goes_only_there(kb):
    kb.teach([document(FOREST, "Amazon", entity=None, is_name=False)])
    texts = FOREST, "Deforestation of the Amazon rose again.", "Amazon raised its prices."
    assert [found(kb, text).get("Amazon", "gone") for text in texts] == ["gone", "gone", "shop"]


def test_a_mention_of_a_filtered_out_entity_is_null(kb):
    kb.edit("cat", attributes={"a": 2})
    asked = [document("She drove her Jaguar to work.", "Jaguar")]

    def link(**options):
        chosen = kb.link(asked, **options)[0].mentions[0].link
        return chosen and chosen.id

    assert [link(), link(where={"a": 2}), link(where={"a": 2}, always_link=True)] == ["car", None, "cat"]
    kb.register([JAGUARS[1] | {"id": "same car", "attributes": {"a": 3}}])
    kb.teach([asked[0] | {"mentions": [asked[0]["mentions"][0] | {"entity": "car"}]}])
    assert link(where={"a": 3}) == "same car"


def test_teaching_again_changes_nothing_and_an_export_teaches_the_same(kb, run, sample_path, tmp_path):
    lessons = [
        document(f"It is hot. {FOREST}", "Amazon", entity=None),
        document("A Jag.", "Jag", entity="car"),
    ]
    lessons[1]["mentions"] += [{"start": 0, "end": 1}]
    lessons[1]["mentions"][0]["also"] = ["cat"]
    flags = "--kb", sample_path, "--json"
    first = json.loads(run("teach", write_lines(tmp_path / "l.jsonl", lessons), *flags)[1])
    (exported := tmp_path / "exported.jsonl").write_text(run("export", "--labels", *flags[:2])[1])
    assert sorted((d["text"], d["mentions"]) for d in read_lines(exported)) == [
        ("A Jag.", [{"start": 2, "end": 5, "entity": "car", "also": ["cat"]}]),
        (FOREST, [{"start": 21, "end": 27, "entity": None}]),
    ]
    assert json.loads(run("versions", "--limit", 1, *flags)[1])["labels"] == first["labels"] == 2
    again = json.loads(run("teach", exported, *flags)[1])
    assert again == first | {"new_or_changed": 0, "version": first["version"] + 1}


def test_bad_labels_change_nothing(empty_kb):
    version = empty_kb.info()["version"]
    for documents, message in (
        ([document("A b", "A")], "no mention has a label"),
        ([document("A b", "A", entity=None), document("A b", " ", entity=None)], "1..2 is blank"),
        ([document("A b", "A", entity=None, is_name="no")], "neither true nor false"),
        ([document("A b", "A", entity="a", is_name=False)], "has an entity, though"),
    ):
        with pytest.raises(InputError, match=message):
            empty_kb.teach(documents)
    with pytest.raises(KeyError):
        empty_kb.forget("absent")
    assert empty_kb.info()["version"] == version


def test_the_client_teaches_edits_and_rolls_back(served, sample_kb, monkeypatch):
    monkeypatch.setattr("kbexpand.records.errors.log.warning", (warnings := []).append)
    with Client(served(max_items=2), TOKEN) as client:
        client.teach([document("It is the day star.", "day star", "It", entity="Sun")])
        version = client.teach([document("A moon.", "moon", entity="absent")])
        assert (len(client.labels()), len(client.labels("Sun")), "'absent'" in warnings[0]) == (3, 2, True)
        assert client.labels() == sample_kb.labels()
        client.rollback(version)
        client.forget(client.labels()[0].id)
        assert len(client.labels()) == 1
        client.edit("Sun", location={"lat": 0, "lon": 0})
        client.edit("Sun", description="A star.")
        assert client.edits("Sun") == {"description": "A star.", "location": {"lat": 0, "lon": 0}}
        client.edit("Sun", location=None)
        assert client.get("Sun").location is None
        for error, call in (
            (KeyError, lambda: client.forget("x")),
            (InputError, lambda: client.rollback(99)),
        ):
            with pytest.raises(error):
                call()


@pytest.mark.usefixtures("ray_node")
def test_edits_and_labels_outlive_a_change_of_model(kb, sample_path, tiny_base, tmp_path):
    kb.edit("cat", description="Mine.")
    kb.teach([document("A Jag.", "Jag", entity="cat"), document(FOREST, "Amazon", entity=None)])
    reencode(sample_path, tmp_path / "new", tiny_base)
    copy = KnowledgeBase(tmp_path / "new")
    assert (copy.labels(), copy.edits("cat")) == (kb.labels(), {"description": "Mine."})
    assert linked_ids(copy, document("A Jag.", "Jag")) == ["cat"]


IDS = st.sampled_from("abc")
STEPS = st.one_of(
    st.tuples(st.just("teach"), st.integers(0, 2), IDS | st.none()),
    st.tuples(st.just("merge"), IDS, IDS),
    st.tuples(st.sampled_from(["forget", "rollback"]), st.integers(0, 2)),
    st.tuples(st.sampled_from(["import", "drop", "register", "delete"]), IDS),
)


@pytest.mark.slow
def test_every_entity_holds_just_the_labels_that_lead_to_it(empty_kb, tmp_path, tmp_path_factory):
    Writer(empty_kb._engine.store, empty_kb._engine.installed, "job").put(
        [Entity(id=i, name=i) for i in "abc"]
    )

    @settings(quick, max_examples=25)
    @given(st.lists(STEPS, min_size=4, max_size=10))
    def check(steps):
        kb = KnowledgeBase(shutil.copytree(tmp_path / "kb", tmp_path_factory.mktemp("labels") / "kb"))
        store, installed = kb._engine.store, kb._engine.installed
        actions = {
            "teach": lambda n, id_: kb.teach([document(f"name{n}", f"name{n}", entity=id_)]),
            "merge": kb.merge,
            "forget": lambda n: [kb.forget(label.id) for label in kb.labels()[n : n + 1]],
            "rollback": lambda n: kb.rollback(store.last.version - n),
            "import": lambda id_: Writer(store, installed, "job", True).put([Entity(id=id_, name=id_)]),
            "drop": lambda id_: remove(store, "job", [id_]),
            "register": lambda id_: kb.register([{"id": id_, "name": id_}]),
            "delete": kb.delete,
        }
        for name, *arguments in [("teach", 0, "a"), *steps]:
            try:
                actions[name](*arguments)
            except (KeyError, InputError):
                continue
            view, labels = store.snapshot(), {label.text: label.mentions[0].entity for label in kb.labels()}
            for surface in (f"name{n}" for n in range(3)):
                entity = labels.get(surface) and kb.get(labels[surface])
                assert [view.fact(a, "id") for a in view.labelled_as(surface)] == (
                    [entity.id] if entity else []
                )
            for id_ in filter(lambda id_: kb.get(id_) and kb.get(id_).id == id_, "abc"):
                held = view.entity_row(id_).layered.taught
                assert sorted(held) == [LABEL_PREFIX + label.id for label in kb.labels(id_)]
        assert list(faults(store)) == []

    check()
