"""A restored or rebuilt knowledge base reuses version numbers. Its history tells them apart."""

import shutil

import httpx
import pytest
from helpers import ROOT

from kbexpand import Client, InputError, KnowledgeBase
from kbexpand.store.history import descends_from
from kbexpand.store.store import Store
from rig.local_service import local_service


def register(path, *ids):
    kb = KnowledgeBase(path)
    return [kb.register([{"id": id_, "name": id_}]) for id_ in ids][-1]


def mark(path):
    snapshot = Store(path).snapshot()
    return snapshot.history, snapshot.version


def is_ancestor(path, remembered):
    return descends_from(Store(path).snapshot().dataset, *remembered)


def restore(backup, path):
    shutil.rmtree(path)
    shutil.copytree(backup, path, copy_function=shutil.copy)


@pytest.mark.parametrize("stored_format", [1, 2, 3, 4])
def test_a_restored_backup_descends_only_from_what_it_holds(tmp_path, stored_format):
    shutil.unpack_archive(ROOT / "tests" / "formats" / f"{stored_format}.tar.xz", tmp_path)
    path = tmp_path / "kb"
    backed_up = mark(path)
    shutil.copytree(path, tmp_path / "backup")
    register(path, "lost")
    lost = mark(path)
    assert (is_ancestor(path, backed_up), is_ancestor(path, lost)) == (True, True)
    restore(tmp_path / "backup", path)
    for id_ in ("level", "past"):
        assert (is_ancestor(path, backed_up), is_ancestor(path, lost)) == (True, False)
        register(path, id_)
    assert (is_ancestor(path, backed_up), is_ancestor(path, lost)) == (True, False)


@pytest.mark.usefixtures("empty_kb")
def test_a_knowledge_base_rebuilt_by_the_same_steps_has_another_history(tmp_path, tiny_base):
    version = register(tmp_path / "kb", "a")
    remembered = mark(tmp_path / "kb")
    shutil.rmtree(tmp_path / "kb")
    KnowledgeBase.create(tmp_path / "kb", tiny_base)
    assert register(tmp_path / "kb", "a") == version
    assert not is_ancestor(tmp_path / "kb", remembered)


@pytest.mark.usefixtures("empty_kb")
def test_a_follower_is_told_of_a_restore_that_has_been_written_past_it(tmp_path):
    path = tmp_path / "kb"
    shutil.copytree(path, tmp_path / "backup")
    since = register(path, "a", "b")
    with local_service(path) as url, Client(url) as client:
        first = httpx.get(f"{url}/v1/changes?since=0&limit=1").json()
        assert [change.kb_version for change in client.changes(0)] == [since, since]
        restore(tmp_path / "backup", path)
        assert httpx.get(f"{url}/v1/changes?since={since}").status_code == 410
        register(path, "x", "y")
        queries = [f"since={since}", f"since={since}&history={first['history']}"]
        for query in [*queries, f"since=0&cursor={first['next']}"]:
            answer = httpx.get(f"{url}/v1/changes?{query}")
            assert (answer.status_code, "restored or rebuilt" in answer.text) == (410, True)

        # Another follower begins again, so the service no longer knows which version the number means.
        assert httpx.get(f"{url}/v1/changes?since=0").json()["kb_version"] == since
        register(path, "z")
        with pytest.raises(InputError, match="restored or rebuilt"):
            list(client.changes(since))
        assert [change.id for change in client.changes(0)] == ["x", "y", "z"]
        assert list(client.changes(since + 1)) == []
