"""Versions, rollback, clean-up, export and reencode."""

import json
import shutil
import time
from datetime import timedelta

import numpy as np
import pytest
import torch
from helpers import document, linked_ids, write_lines

from kbexpand import InputError, KnowledgeBase
from kbexpand.kb import copying
from kbexpand.kb.writer import Writer
from kbexpand.model.kinds import untrained_model
from kbexpand.model.storage import save_model
from kbexpand.pipelines.reencode import reencode
from kbexpand.records.core import Entity
from kbexpand.sources.corpus import Corpus
from kbexpand.store import history
from kbexpand.store.store import Store
from kbexpand.store.upkeep import clean_up


def items(*numbers, **fields):
    return [Entity(id=f"e{n}", name=f"Item {n}", **fields) for n in numbers]


def by_job(kb, entities):
    return Writer(kb._engine.store, kb._engine.installed, "job").put(entities)[0]


def lines(output):
    return list(map(json.loads, output.splitlines()))


def test_a_bad_job_is_listed_and_rolled_back_around_online_writes(run, empty_kb, tmp_path):
    good = by_job(empty_kb, items(0, 1, 2))
    first = by_job(empty_kb, items(0, 1, 3, description="Bad"))
    empty_kb.register(items(9))
    last = by_job(empty_kb, items(2, description="Bad"))
    blocking = empty_kb.register(items(1, aliases=["One"]))
    kb = "--kb", tmp_path / "kb"
    listed = lines(run("versions", *kb, "--json", "--limit", 4)[1])
    assert [(v["version"], v["added"], v["changed"], *v["sources"]) for v in listed[:2]] == [
        (first, 1, 2, "job"),
        (first + 1, 1, 0, "online"),
    ]
    before = empty_kb.info()
    status, _, error = run("rollback", first, last, *kb, "--source", "job")
    assert (status, "cannot be undone whole" in error, "'e1'" in error) == (2, True, True)
    assert empty_kb.info() == before
    empty_kb.rollback(blocking)
    empty_kb.edit("e1", add_aliases=["One"])
    before = empty_kb.info()
    assert json.loads(run("rollback", first, last, *kb, "--dry-run", "--json")[1])["undone"] == 5
    assert "'job', 'online'" in run("rollback", first, last, *kb, "--source", "jbo")[2]
    assert "newest is" in run("rollback", 99, *kb)[2]
    assert empty_kb.info() == before

    status, out, _ = run("rollback", first, last, *kb, "--source", "job", "--json")
    assert (status, json.loads(out)["undone"]) == (0, 4)
    changes = lines(run("changes", "--since", good, *kb)[1])
    assert {c["id"]: c["change"] for c in changes} == {"e1": "changed", "e9": "added"}
    assert empty_kb.get("e1") == items(1, aliases=["One"])[0]


def test_the_clean_up_keeps_what_readers_may_hold(run, empty_kb, tmp_path, monkeypatch):
    versions = [empty_kb.register(items(0, popularity=n)) for n in range(4)]
    with history.holding((store := Store(tmp_path / "kb")).last.dataset.checkout_version(versions[1])):
        reader, moment = Store(tmp_path / "kb").last, time.time()  # It has long been the newest version.
        empty_kb.register(items(0, popularity=9))
        monkeypatch.setattr(history.time, "time", lambda: moment + history.HISTORY.total_seconds())
        monkeypatch.setattr(history, "_HELD", "other")  # So that the hold does not expire.
        clean_up(store)
        assert history.kept_versions(store.last.dataset) == [versions[1], versions[3], versions[3] + 1]
    assert reader.get(["e0"])["e0"].entity.popularity == 3
    assert "no longer kept" in run("changes", "--since", versions[2], "--kb", tmp_path / "kb")[2]
    assert len(lines(run("changes", "--since", 0, "--kb", tmp_path / "kb")[1])) == 1
    assert [v["changed"] for v in lines(run("versions", "--kb", tmp_path / "kb", "--json")[1])] == [
        None,
        None,
        1,
    ]


def test_compact_frees_the_room_of_replaced_rows(run, empty_kb, tmp_path, monkeypatch):
    def size():
        return sum(path.stat().st_size for path in tmp_path.glob("kb/entities.lance/data/*"))

    empty_kb.register(items(*range(300)))
    once = size()
    empty_kb.register(items(*range(290), popularity=1))
    monkeypatch.setattr(history, "MOST_VERSIONS", 1)
    monkeypatch.setattr(history, "READING", timedelta(0))
    assert json.loads(run("compact", "--kb", tmp_path / "kb", "--json")[1])["replaced_rows_dropped"] == 290
    assert size() < 1.2 * once
    assert linked_ids(empty_kb, document("Item 7, Item 295", "Item 7", "Item 295")) == ["e7", "e295"]


def test_an_export_is_read_back_whole(run, empty_kb, tmp_path):
    sentences = [{"text": f"Item {n} 😀\n", "start": 0, "end": 4} for n in range(20)]
    rich = {"sentences": sentences, "counts": {"wiki": {"It": 2}}, "attributes": {"n": [1, None]}}
    empty_kb.register(items(0, 1, 2, **rich))
    by_job(empty_kb, items(3))
    empty_kb.delete("e1")
    empty_kb.merge("e2", "e0")
    exported = write_lines(tmp_path / "all.jsonl", lines(run("export", "--kb", tmp_path / "kb")[1]))
    assert run("ingest", "records", "--entities", exported, "--out", tmp_path / "c")[0] == 0
    assert list(Corpus.open(tmp_path / "c").read_entities()) == [empty_kb.get("e0"), empty_kb.get("e3")]
    assert [e["id"] for e in lines(run("export", "--kb", tmp_path / "kb", "--source", "job")[1])] == ["e3"]


@pytest.fixture
def other_model(tiny_base, tmp_path):
    model = untrained_model(tiny_base)
    with torch.no_grad():
        for weight in model.description.parameters():
            weight += 0.1 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    (tmp_path / "other").mkdir()
    save_model(model, tmp_path / "other")
    return str(tmp_path / "other")


def contents(path):
    return {row.id: (row.source, row.entity, row.redirect) for row in Store(path).last.scan()}


@pytest.mark.parametrize("workers", [None, pytest.param(1, marks=pytest.mark.slow)])
def test_reencode_catches_up_resumes_and_keeps_the_copys_own_writes(
    empty_kb, other_model, tmp_path, monkeypatch, float32, workers
):
    old, new, note = tmp_path / "kb", tmp_path / "new", copying.Round.note
    by_job(empty_kb, items(*range(600)))
    empty_kb.delete("e0")

    def killed_after_the_first_round(versions, copy):
        if versions.since:
            raise KeyboardInterrupt
        note(versions, copy)
        empty_kb.merge("e1", "e2")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(copying.Round, "note", killed_after_the_first_round)
        reencode(old, new, other_model, workers)
    empty_kb.register(items(3, 700, description="Meanwhile"))
    version, copied = reencode(old, new, other_model)
    assert (version, copied.written, contents(new)) == (empty_kb.info()["version"], 4, contents(old))
    KnowledgeBase.create(fresh := tmp_path / "fresh", other_model).register(items(7))
    was, now, right = (Store(kb).last.get(["e7"])["e7"].vectors.description for kb in (old, new, fresh))
    assert np.allclose(now, right, atol=1e-4) and not np.allclose(now, was, atol=1e-2)

    empty_kb.register(items(4, 5, description="Late"))  # The service is being switched over.
    (copy := KnowledgeBase(new)).register(items(5, description="Later"))
    assert reencode(old, new, other_model)[1].kept == ["e5"]
    assert [copy.get(id_).description for id_ in ("e4", "e5")] == ["Late", "Later"]
    for target in (old, fresh, shutil.copytree(old, tmp_path / "another")):
        with pytest.raises(InputError, match="Give a new path"):
            reencode(old, target, other_model)


@pytest.mark.parametrize("noted_by", ["this release", "the first release"])
def test_reencode_refuses_an_origin_that_was_restored(run, empty_kb, other_model, tmp_path, noted_by):
    def copy(*flags):
        return run("reencode", "--kb", tmp_path / "kb", "--out", tmp_path / "new", *flags)

    def note_as_released():
        if noted_by == "the first release":
            store = Store(tmp_path / "new")
            note = json.loads(store.last.dataset.config()[copying._KEY])
            store.configure({copying._KEY: json.dumps({k: v for k, v in note.items() if k != "history"})})

    empty_kb.register(items(0))
    assert copy("--model", other_model)[0] == 0
    note_as_released()
    shutil.copytree(tmp_path / "kb", tmp_path / "backup")
    empty_kb.register(items(1))
    assert (copy()[0], contents(tmp_path / "new")) == (0, contents(tmp_path / "kb"))  # It keeps its model.
    note_as_released()
    (tmp_path / "kb").rename(tmp_path / "old")
    (tmp_path / "backup").rename(tmp_path / "kb")
    empty_kb.register(items(2))  # Under the number of the version that added e1.
    before = KnowledgeBase(tmp_path / "new").info()
    status, _, error = copy()
    assert (status, "restored or rebuilt" in error) == (2, True)
    assert KnowledgeBase(tmp_path / "new").info() == before


def test_changes_refuses_a_history_that_a_restore_left_behind(run, empty_kb, tmp_path):
    kb = "--kb", tmp_path / "kb"
    shutil.copytree(tmp_path / "kb", tmp_path / "backup")
    empty_kb.register(items(0))
    (seen,) = lines(run("changes", *kb, "--since", 0)[1])
    since = "--since", seen["kb_version"], "--history", seen["history"]
    empty_kb.register(items(1))
    assert [change["id"] for change in lines(run("changes", *kb, *since)[1])] == ["e1"]
    (tmp_path / "kb").rename(tmp_path / "old")
    (tmp_path / "backup").rename(tmp_path / "kb")
    empty_kb.register(items(2))
    status, _, error = run("changes", *kb, *since)
    assert (status, "restored or rebuilt" in error) == (2, True)
