"""What becomes of labels, edits and merges when an entity leaves, or when another takes its id."""

import pytest
from helpers import document
from writing import imported

from kbexpand.kb.incoming import Claim
from kbexpand.store.verify import faults

FILE = {"a": "Alpha", "b": "Beta", "c": "Gamma"}


@pytest.fixture
def kb(empty_kb):
    imported(empty_kb, FILE)
    yield empty_kb
    assert list(faults(empty_kb._engine.store)) == []


def teach(kb, surface, entity):
    return kb.teach([document(f"See {surface} here.", surface, entity=entity)])


def bearers(kb, *names):
    view = kb._engine.store.snapshot()
    found = ([*view.name_matches(name), *view.labelled_as(name)] for name in names)
    return [view.fact(address, "id") for of_name in found for address in of_name]


def labelled(kb):
    return sorted(label.mentions[0].entity for label in kb.labels())


def test_a_merge_turns_round_when_the_file_drops_the_survivor(kb):
    kb.edit("a", add_aliases=["First"])
    kb.merge("a", "b")
    kb.edit("b", description="Mine.")
    teach(kb, "the second", "b")
    today = {"a": {"name": "Alpha", "attributes": {"price": 2}}, "c": "Gamma"}
    imported(kb, today, sync=True)
    assert bearers(kb, "Alpha", "First", "Beta", "the second") == ["a"] * 4
    assert (kb.get("b").id, kb.get("a").description, kb.get("a").attributes) == ("a", "Mine.", {"price": 2})
    assert kb.info()["sources"] == {"shop": 2}
    before = kb.info()
    imported(kb, today, sync=True)
    assert kb.info() == before

    imported(kb, FILE, sync=True)
    assert (kb.get("b").id, kb.info()["entities"]) == ("a", 2)
    imported(kb, {"c": "Gamma"}, sync=True)
    assert (kb.get("a"), kb.get("b")) == (None, None)
    imported(kb, {"b": "Beta", "c": "Gamma"}, sync=True)
    assert bearers(kb, "Beta", "the second") == ["b", "b"]


@pytest.mark.parametrize("source", ["online", "depot"])
def test_an_entity_from_elsewhere_outlives_the_one_that_it_was_merged_into(kb, source):
    imported(kb, {"x": "Chi"}, source)
    kb.merge("x", "b")
    dropped = imported(kb, {"a": "Alpha", "c": "Gamma"}, sync=True)
    assert (bearers(kb, "Chi", "Beta"), kb.info()["sources"]) == (["x", "x"], {source: 1, "shop": 2})
    kb.rollback(dropped)
    assert bearers(kb, "Chi", "Beta") == ["b", "b"]


def test_a_deleted_id_that_is_used_again_inherits_nothing(kb):
    teach(kb, "the first", "a")
    teach(kb, "the second", "b")
    kb.merge("a", "b")
    kb.delete("b")
    kb.register([{"id": "b", "name": "Hammer"}])
    assert (kb.labels(), kb.get("a"), bearers(kb, "the first", "the second")) == ([], None, [])


@pytest.mark.parametrize("deleted_first", [False, True])
def test_a_merged_id_that_is_used_again_leaves_its_labels_with_the_survivor(kb, deleted_first):
    teach(kb, "the first", "a")
    kb.merge("c", "a")
    kb.merge("a", "b")
    if deleted_first:
        kb.delete("a")
    kb.register([{"id": "a", "name": "Hammer"}])
    assert (labelled(kb), bearers(kb, "the first"), kb.get("c").id) == (["b"], ["b"], "b")


@pytest.mark.parametrize("source", ["online", "tools"])
@pytest.mark.parametrize(("name", "holder"), [("ALPHA", "a"), ("Hammer", "a (former 1)")])
def test_labels_wait_for_the_entity_that_a_file_dropped_and_for_no_other(kb, source, name, holder):
    teach(kb, "the first", "a")
    imported(kb, {"b": "Beta", "c": "Gamma"}, sync=True)
    imported(kb, {"a": name}, source, claim=Claim(("shop",)))
    assert (labelled(kb), bearers(kb, "the first")) == ([holder], ["a"] * (holder == "a"))


def test_the_labels_of_an_undone_registration_do_not_go_to_another_entity(kb):
    version = kb.register([{"id": "new", "name": "Fern"}])
    teach(kb, "the green one", "new")
    kb.rollback(version)
    kb.register([{"id": "new", "name": "Hammer"}])
    assert (labelled(kb), bearers(kb, "the green one")) == (["new (former 1)"], [])
