"""The edits, merges and labels that each format of a knowledge base stored. See formats/label_sample.py."""

import shutil

import pytest
from helpers import ROOT, document, linked_ids
from writing import imported

from kbexpand import KnowledgeBase
from kbexpand.store.store import KB
from kbexpand.store.verify import faults

NULL = document("Not Item 7 of ours.", "Item 7")
NAME = document("Ask Zorvan now.", "Zorvan")


def taught(*words):
    return [document(f"See the {word} thing.", word) for word in words]


@pytest.fixture(params=[3, 4, 5])
def kb(request, tmp_path):
    for name in ("4", f"kb-{request.param}"):
        shutil.unpack_archive(ROOT / "tests" / "formats" / f"{name}.tar.xz", tmp_path)
    assert KB.read(tmp_path / "kb")["format_version"] == request.param
    opened = KnowledgeBase(tmp_path / "kb")
    yield opened
    assert list(faults(opened._engine.store)) == []


def test_labels_apply_before_the_first_write_and_after_it(kb):
    labels = {label.id for label in kb.labels()}
    for _ in range(2):
        assert linked_ids(kb, *taught("edited", "merged"), NULL, NAME) == ["e1", "e5", None, None]
        assert (kb.edits("e1"), {label.id for label in kb.labels()}) == ({"add_aliases": ["One"]}, labels)
        kb.rollback(kb.register([{"id": "other", "name": "Other"}]))


def test_new_entities_are_neither_blocked_by_stored_labels_nor_given_those_of_a_deleted_one(kb):
    kb.register([{"id": "zorvan", "name": "Zorvan"}, {"id": "e3", "name": "Hammer"}])
    imported(kb, {"e4": "Item 4"}, "corpus")
    assert linked_ids(kb, NAME, NULL, *taught("dropped")) == ["zorvan", None, "e4"]
    assert kb.labels("e3") == []
    assert not kb._engine.store.snapshot().name_matches("deleted")
    assert not kb._engine.store.snapshot().labelled_as("deleted")


def test_a_stored_merge_turns_round_when_its_survivor_is_dropped(kb):
    imported(kb, {"e1": "Item 1", "e2": "Item 2"}, "corpus", sync=True)
    assert (kb.get("e5").id, linked_ids(kb, *taught("merged"))) == ("e2", ["e2"])


def test_a_version_that_an_earlier_format_wrote_can_be_undone(kb):
    deletion = kb.info()["version"] - 1
    kb.register([{"id": "other", "name": "Other"}])
    kb.rollback(deletion - 1)
    kb.rollback(deletion)
    assert (kb.get("e2").id, kb.get("e3").name) == ("e2", "Item 3")
    assert linked_ids(kb, *taught("merged", "deleted")) == ["e2", "e3"]
