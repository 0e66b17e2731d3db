"""No reader uses a merged shard that has not been checked, and few pay for the check."""

import os

import pytest
from helpers import document, linked_ids

from kbexpand import KnowledgeBase
from kbexpand.store import shard_folders, upkeep
from kbexpand.store.store import Store


@pytest.fixture
def merged(empty_kb, tmp_path, monkeypatch):
    monkeypatch.setenv("KBEXPAND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(upkeep, "SETTLED_ROWS", 256)
    monkeypatch.setattr(upkeep, "FEWEST_MERGED", 512)
    for start in (0, 256):
        empty_kb.register({"id": f"e{n}", "name": f"Item {n}"} for n in range(start, start + 256))
    (folder,) = Store(tmp_path / "kb").last.merged
    return folder


def test_a_changed_index_gives_no_wrong_link_though_its_size_and_time_are_the_same(merged, tmp_path):
    before = (facts := merged / "facts.arrow").stat()
    facts.write_bytes(facts.read_bytes().replace(b"e6e7e8", b"e6e8e7"))
    os.utime(facts, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert linked_ids(KnowledgeBase(tmp_path / "kb"), document("Item 7", "Item 7")) == ["e7"]


def test_an_unchanged_index_is_read_through_once_a_day(merged, tmp_path, monkeypatch):
    read, checksums = [], shard_folders._checksums
    monkeypatch.setattr(shard_folders, "_checksums", lambda folder: read.append(folder) or checksums(folder))
    assert (list(Store(tmp_path / "kb").last.merged), read) == ([merged], [])
    (note,) = (tmp_path / "cache/intact").iterdir()
    os.utime(note, (0, note.stat().st_mtime - 25 * 3600))
    for _ in range(2):
        assert (list(Store(tmp_path / "kb").last.merged), read) == ([merged], [merged])
