"""What a write returns undoes that write, whole, and nothing else."""

import httpx
import pytest
from helpers import document
from writing import changed_nothing, imported

from kbexpand import InputError
from kbexpand.kb import rollback
from kbexpand.kb.rollback import roll_back
from kbexpand.store.verify import faults
from rig.local_service import local_service
from rig.serving import TOKEN

LESSON = [document("The little one is here.", "little one", entity="a")]


@pytest.fixture
def kb(empty_kb):
    imported(empty_kb, {"a": "Alpha", "b": "Beta", "c": "Gamma"})
    return empty_kb


def state(kb):
    rows = kb._engine.store.snapshot().scan()
    return {row.id: (row.source, row.entity, row.redirect, row.label) for row in rows}


def refused(kb, version, why):
    before = kb.info()
    with pytest.raises(InputError, match=f"cannot be undone whole, so nothing was changed.*{why}"):
        kb.rollback(version)
    assert kb.info() == before


@pytest.mark.parametrize(
    "write",
    [
        lambda kb: kb.register([{"id": "mine", "name": "Mine"}]),
        lambda kb: kb.edit("a", description="Mine."),
        lambda kb: kb.merge("a", "b"),
        lambda kb: kb.teach(LESSON),
        lambda kb: kb.rollback(3),
    ],
)
def test_undoing_a_write_that_changed_nothing_leaves_the_write_of_another(kb, write):
    write(kb)
    theirs = kb.register([{"id": "theirs", "name": "Theirs"}])
    before = state(kb)
    mine = write(kb)
    assert (mine, write(kb), kb.rollback(mine)) == (theirs + 1,) * 3
    assert state(kb) == before


def test_a_repeated_import_commits_nothing(kb):
    before = kb.info()
    imported(kb, {"a": "Alpha", "b": "Beta", "c": "Gamma"}, sync=True)
    assert kb.info() == before


def test_a_registration_is_not_undone_while_another_entity_is_merged_into_it(kb):
    before = state(kb)
    registered = kb.register([{"id": "twin", "name": "Twin"}])
    merged = kb.merge("a", "twin")
    refused(kb, registered, "'a' was merged into 'twin'")
    kb.rollback(merged)
    kb.rollback(registered)
    assert state(kb) == before


@pytest.mark.parametrize(
    ("write", "later", "why"),
    [
        (lambda kb: kb.merge("a", "b"), lambda kb: kb.merge("b", "c"), "'b' was merged into 'c'"),
        (lambda kb: kb.merge("a", "b"), lambda kb: kb.delete("b"), "'b' was removed"),
        (lambda kb: kb.merge("a", "b"), lambda kb: kb.register([{"id": "a", "name": "New"}]), "'a' was"),
        (lambda kb: kb.edit("a", add_aliases=["A"]), lambda kb: kb.merge("a", "b"), "'a' was merged"),
        (lambda kb: kb.edit("a", name="One"), lambda kb: kb.edit("a", name="Two"), "'name' changed again"),
        (lambda kb: kb.delete("a"), lambda kb: kb.register([{"id": "a", "name": "New"}]), "'a' was written"),
        (lambda kb: kb.merge("a", "b") and kb.delete("a"), lambda kb: kb.delete("b"), "'b' was deleted"),
        (lambda kb: kb.teach(LESSON) and kb.forget(kb.labels()[0].id), lambda kb: kb.delete("a"), "deleted"),
        (
            lambda kb: imported(kb, {"a": "Bad", "b": "Bad"}),
            lambda kb: kb.register([{"id": "a", "name": "Mended"}]),
            "'a' was written again",
        ),
    ],
)
def test_an_undo_that_would_apply_by_half_is_refused_until_the_later_write_is_undone(kb, write, later, why):
    version = write(kb)
    later_version = later(kb)
    refused(kb, version, why)
    kb.rollback(later_version)
    assert not changed_nothing(kb, kb.rollback(version))
    assert list(faults(kb._engine.store)) == []


def test_later_writes_to_other_fields_do_not_block_an_undo_and_stay(kb):
    first = kb.edit("a", description="One.", attributes={"x": 1}, add_aliases=["First"])
    kb.edit("a", name="Mine", attributes={"y": True}, add_aliases=["Second"])
    merged = kb.merge("b", "a")
    kb.merge("c", "a")
    kb.rollback(first)
    kb.rollback(merged)
    shown = {"id": "a", "name": "Mine", "aliases": ["Gamma", "Second"], "attributes": {"y": True}}
    assert (kb.get("a").model_dump(exclude_defaults=True), kb.get("b").name) == (shown, "Beta")

    renamed = imported(kb, {"b": "Bad"})
    imported(kb, {"b": {"name": "Bad", "attributes": {"price": 2}}})
    kb.rollback(renamed)
    assert (kb.get("b").name, kb.get("b").attributes) == ("Beta", {"price": 2})


def test_undoing_a_deletion_brings_back_the_labels_and_the_former_ids(kb):
    kb.teach(LESSON)
    kb.merge("a", "b")
    before = state(kb)
    kb.rollback(kb.delete("b"))
    assert state(kb) == before
    assert [link.id for link in kb.search("little one", 1)] == ["b"]


def test_a_large_range_is_one_commit_or_none(kb, monkeypatch, tmp_path):
    monkeypatch.setattr(rollback, "ROWS_IN_COMMIT", 4)
    store, before = kb._engine.store, state(kb)
    first = imported(kb, {f"e{n}": "Item" for n in range(10)})
    last = imported(kb, {"a": "Bad", "b": "Bad"})
    merged = kb.merge("c", "e1")
    files = set(tmp_path.glob("kb/entities.lance/data/*"))
    with pytest.raises(InputError, match="'c' was merged into 'e1'"):
        roll_back(store, first, last, None)
    assert set(tmp_path.glob("kb/entities.lance/data/*")) == files
    job = state(kb)
    undone = roll_back(store, first, merged, None)
    assert (undone.written, undone.version, state(kb)) == (13, merged + 1, before)
    kb.rollback(undone.version)
    assert (state(kb), list(faults(store))) == (job, [])


def test_a_source_is_undone_around_the_online_writes_in_its_range(kb):
    first = imported(kb, {"a": "Bad"})
    kb.register([{"id": "mine", "name": "Mine"}])
    kb.edit("a", add_aliases=["A"])
    last = imported(kb, {"mine": "Bad", "new": "Bad"}, overwrite=True)
    roll_back(kb._engine.store, first, last, "shop")
    assert (kb.get("a").name, kb.get("a").aliases) == ("Alpha", ["A"])
    assert (kb.get("mine").name, kb.get("new"), kb.info()["sources"]) == (
        "Mine",
        None,
        {"online": 1, "shop": 3},
    )


def test_the_service_refuses_with_409(kb, tmp_path):
    version = kb.edit("a", name="One")
    kb.edit("a", name="Two")
    with local_service(tmp_path / "kb") as url:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        answer = httpx.post(
            f"{url}/v1/rollbacks", json={"version": version}, headers=headers, trust_env=False
        )
    assert (answer.status_code, "'a' had its 'name' changed again" in answer.json()["detail"]) == (409, True)
