"""Backups of a knowledge base that is in use, on a disk and in S3."""

import json
import shutil
from datetime import timedelta

import pytest
from helpers import S3, document, linked_ids
from test_formats import unpack

from kbexpand import InputError, KnowledgeBase
from kbexpand.files import locks
from kbexpand.files.s3 import any_path, files_under
from kbexpand.kb import backup
from kbexpand.kb.backup import back_up
from kbexpand.store import history, upkeep
from kbexpand.store.store import KB, Store
from rig.s3 import BUCKET


def items(numbers, **fields):
    return [{"id": f"e{n}", "name": f"Item {n}", **fields} for n in numbers]


def contents(path):
    return {row.id: (row.source, row.record) for row in Store(path).snapshot().scan()}


def killed(*_):
    raise KeyboardInterrupt


@pytest.fixture
def place(request, tmp_path):
    def on(storage, name):
        if storage == "disk":
            return tmp_path / name
        request.getfixturevalue("s3")
        return any_path(f"s3://{BUCKET}/{tmp_path.name}/{name}")

    return on


@pytest.mark.slow
@pytest.mark.parametrize(
    ("origin", "target"), [("disk", "disk"), ("disk", "s3"), ("s3", "disk"), ("s3", "s3")]
)
def test_a_backup_is_one_version_whatever_is_written_meanwhile(
    run, place, tiny_base, monkeypatch, origin, target
):
    path, out, copy_tree = place(origin, "kb"), place(target, "copy"), backup.copy_tree
    monkeypatch.setattr(upkeep, "SETTLED_ROWS", 256)
    monkeypatch.setattr(upkeep, "FEWEST_MERGED", 512)
    monkeypatch.setattr(history, "MOST_VERSIONS", 1)
    monkeypatch.setattr(history, "READING", timedelta(0))
    kb = KnowledgeBase.create(str(path), tiny_base)
    kb.register(items(range(260)))
    kb.register(items(range(900, 905)))
    kb.delete("e902")
    kb.edit("e903", add_aliases=["Two"])
    kb.teach([document("The third one", "third", entity="e904")])
    expected, info = contents(path), kb.info()

    def after_writes_and_a_clean_up(*folders):
        if kb.get("e900").description != "Later":
            kb.register(items([900, 901, *range(300, 558)], description="Later"))
            assert json.loads(run("compact", "--kb", path, "--json")[1])["versions_removed"]
            assert Store(path).last.merged
        copy_tree(*folders)

    monkeypatch.setattr(backup, "copy_tree", after_writes_and_a_clean_up)
    status, printed, _ = run("backup", "--kb", path, "--out", out, "--json")
    assert (status, json.loads(printed)["version"]) == (0, info["version"])
    copy = KnowledgeBase(str(out))
    assert (contents(out), copy.info()) == (expected, info)
    assert linked_ids(copy, document("Item 7", "Item 7")) == ["e7"]
    copy.register(items([7], description="In the copy"))
    assert run("verify", "--kb", out)[0] == 0
    assert kb.get("e7").description == ""

    second = place(target, "second")
    assert kb.backup(str(second)) == kb.info()["version"]
    assert any(name.startswith("merged.") for name in files_under(second / "shards"))


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_every_stored_format_is_backed_up_as_it_is(tmp_path, number):
    path = unpack(number, tmp_path) / "kb"
    back_up(Store(path), tmp_path / "copy")
    assert (contents(tmp_path / "copy"), KB.read(tmp_path / "copy")) == (contents(path), KB.read(path))


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["disk", "s3"])
def test_a_backup_replaces_nothing(empty_kb, place, tmp_path, storage):
    store, earlier, notes = Store(tmp_path / "kb"), place(storage, "earlier"), place(storage, "notes")
    back_up(store, earlier)
    empty_kb.register(items([0]))
    backup.copy_file(tmp_path / "kb/kb.json", notes / "models/mine.txt")
    for out in (earlier, notes, notes / "models/mine.txt", tmp_path / "kb", tmp_path / "kb/copy"):
        with pytest.raises(InputError, match=r"Give a new path|a place outside"):
            back_up(store, out)
    assert (contents(earlier), files_under(notes)) == ({}, ["models/mine.txt"])


@pytest.mark.parametrize("storage", ["disk", S3])
def test_a_damaged_copy_never_appears_and_the_path_can_be_used_again(
    empty_kb, place, tmp_path, monkeypatch, storage
):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1)
    healthy, out = shutil.copytree(tmp_path / "kb", tmp_path / "healthy"), place(storage, "copy")
    empty_kb.register(items([0], description="Unharmed"))
    (data,) = tmp_path.glob("kb/entities.lance/data/*")
    data.write_bytes(data.read_bytes().replace(b"Unharmed", b"Uncarmed"))
    with pytest.raises(InputError, match=r"no backup was made.*'e0' does not match its checksum"):
        back_up(Store(tmp_path / "kb"), out)
    assert set(files_under(out)) <= {"unfinished-backup.lock"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(backup, "_verify", killed)
        back_up(Store(tmp_path / "kb"), out)
    assert not KB.holds(out)
    back_up(Store(healthy), out)
    assert contents(out) == {}


def test_a_folder_that_is_filled_meanwhile_is_kept_and_reported(empty_kb, tmp_path, monkeypatch):
    mine = tmp_path / "copy/mine.txt"
    monkeypatch.setattr(backup, "_verify", lambda *_: backup.copy_file(tmp_path / "kb/kb.json", mine))
    with pytest.raises(InputError, match="Give a new path"):
        back_up(Store(tmp_path / "kb"), tmp_path / "copy")
    assert files_under(tmp_path / "copy") == ["mine.txt"]
