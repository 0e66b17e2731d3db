"""A knowledge base whose folder is restored from a backup, or swapped for another, while it is open."""

import json
import shutil

import pytest
from helpers import S3, document

from kbexpand import KnowledgeBase
from kbexpand.files.s3 import any_path, copy_tree, remove_tree
from kbexpand.service.handlers import Handlers
from kbexpand.service.replies import Conditions
from kbexpand.service.settings import Settings
from kbexpand.store.store import Change, Store
from kbexpand.store.verify import faults
from rig.s3 import BUCKET


def entities(ids):
    return [{"id": id_, "name": f"name {id_}"} for id_ in ids]


def held(kb):
    found = {id_: kb.get(id_) for id_ in "apqrxy"}
    assert all(entity.id == id_ for id_, entity in found.items() if entity)
    return "".join(id_ for id_ in found if found[id_])


@pytest.fixture(params=["disk", S3])
def path(request, tmp_path):
    if request.param == "disk":
        return tmp_path / "kb"
    request.getfixturevalue("s3")
    return any_path(f"s3://{BUCKET}/{tmp_path.name}/kb")


@pytest.mark.parametrize("later", [[], ["pq"], ["pq", "r"]], ids=["older", "as old", "newer"])
def test_a_restored_backup_is_noticed_whatever_its_version(path, tmp_path, tiny_base, later):
    kb = KnowledgeBase.create(str(path), tiny_base)
    kb.register(entities("a"))
    copy_tree(path, tmp_path / "backup")
    kb.register(entities("xy"))
    remove_tree(path)
    copy_tree(tmp_path / "backup", path)
    for ids in later:
        KnowledgeBase(str(path)).register(entities(ids))
    assert held(kb) == "a" + "".join(later)
    kb.register(entities("x"))
    assert held(kb) == held(KnowledgeBase(str(path))) == "a" + "".join(later) + "x"
    assert not list(faults(Store(path)))


def test_a_link_that_is_pointed_at_another_model_s_knowledge_base_is_followed(
    empty_kb, sample_path, tmp_path
):
    (current := tmp_path / "current").symlink_to(tmp_path / "kb")
    (kb := KnowledgeBase(current)).register(entities("x"))
    current.unlink()
    current.symlink_to(sample_path)
    kb.register(entities("y"))
    assert (held(kb), held(empty_kb)) == ("y", "x")
    assert kb.search("name y")[0].id == "y"
    assert not list(faults(Store(sample_path)))


@pytest.mark.parametrize("step", ["plan", "data file"])
def test_a_write_during_a_swap_goes_whole_into_the_new_folder(empty_kb, tmp_path, monkeypatch, step):
    empty_kb.register(entities("x"))
    store, new = Store(tmp_path / "kb"), shutil.copytree(tmp_path / "kb", tmp_path / "kb.new")
    rows, write_fragments = list(store.snapshot().scan()), store._write_fragments
    KnowledgeBase(new).register(entities("p"))

    def swap(now, result):
        if now == step and new.exists():
            store.path.rename(tmp_path / "kb.old")
            new.rename(store.path)
        return result

    monkeypatch.setattr(store, "_write_fragments", lambda *given: swap("data file", write_fragments(*given)))
    store.write(lambda _: swap("plan", Change(rows)))
    assert held(empty_kb) == "px"
    assert not list(faults(store))


def test_the_service_follows_a_folder_that_is_moved_into_place(empty_kb, tmp_path, tiny_base):
    def ask(*arguments):
        return json.loads(handlers.handle(*arguments).body)

    empty_kb.register(entities("xy"))
    handlers = Handlers(Settings(kb=str(kb := tmp_path / "kb")))
    assert ask("get", "x")["id"] == "x"
    KnowledgeBase.create(tmp_path / "kb.new", tiny_base).register(entities("pq"))
    kb.rename(tmp_path / "kb.old")
    assert ask("search", "x", 1)["stale"]
    (tmp_path / "kb.new").rename(kb)
    linked = ask(
        "link",
        json.dumps({"documents": [document("name p", "name p", candidates=["p", "x"])], "top_k": 2}).encode(),
    )
    assert [link["id"] for link in linked["documents"][0]["mentions"][0]["alternatives"]] == ["p"]
    assert ("stale" in linked, ask("get", "x")["status"]) == (False, 404)
    ask("put", "x", b'{"name": "name x"}', Conditions())
    assert (held(KnowledgeBase(kb)), held(KnowledgeBase(tmp_path / "kb.old"))) == ("pqx", "xy")
    assert not list(faults(Store(kb)))
