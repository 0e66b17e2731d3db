"""Labels hold users' private sentences: who can read them, how they are erased, and what disk they take."""

import json
from datetime import timedelta

import httpx
import pytest
from helpers import document
from lance.file import LanceFileReader
from writing import imported

from kbexpand import KnowledgeBase
from kbexpand.store import history, upkeep
from kbexpand.store.upkeep import compact_fully
from kbexpand.store.verify import faults
from rig.local_service import local_service
from rig.serving import TOKEN

SENTENCE = "Qzjxkv saw the wvpqzt."
SECRETS = ["Qzjxkv", "wvpqzt", "Xkcdqz"]


def holders(folder):
    """The kinds of file that hold a secret. Lance compresses long columns, so its files are read too."""
    found = set()
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = path.read_bytes()
        if path.suffix == ".lance":
            content += str(LanceFileReader(str(path)).read_all().to_table()["record"].to_pylist()).encode()
        if any(secret.encode() in content for secret in SECRETS):
            found.add(path.relative_to(folder).parts[0])
    return found


def let_the_versions_go(monkeypatch):
    monkeypatch.setattr(history, "HISTORY", timedelta(0))


@pytest.mark.parametrize("open_reads", [False, True])
def test_only_who_may_write_reads_a_label(empty_kb, tmp_path, monkeypatch, open_reads):
    monkeypatch.setenv("KBEXPAND_READ_TOKENS", "reader")
    sentences = [{"text": "Alpha is here.", "start": 0, "end": 5}]
    imported(empty_kb, {"a": {"name": "Alpha", "sentences": sentences}})
    empty_kb.teach([document(SENTENCE, "wvpqzt", entity="a"), document(SENTENCE, "Qzjxkv", entity=None)])
    link = {"documents": [document("Alpha", "Alpha")], "explain": True, "top_k": 5}
    extend = {"ids": ["a"], "properties": [{"id": "aliases"}, {"id": "description"}]}
    routes = ["v1/entities/a", "v1/edits/a", "v1/search?q=Alpha", "v1/changes?since=0", "review/writes"]
    routes += ["v1/reconcile/preview?id=a", "v1/reconcile/suggest?prefix=wvp"]
    routes += [f"v1/reconcile?extend={json.dumps(extend)}", 'v1/reconcile?queries={"q":{"query":"Alpha"}}']
    with (
        local_service(tmp_path / "kb", open_reads=open_reads) as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        if not open_reads:
            client.headers["Authorization"] = "Bearer reader"
        assert client.get("v1/labels").status_code == (401 if open_reads else 403)
        for answer in [*map(client.get, routes), client.post("v1/link", json=link)]:
            assert answer.status_code == 200, answer.url
            assert not any(secret in answer.text for secret in SECRETS), answer.url
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        assert SENTENCE in client.get("v1/labels").text
        assert "wvpqzt" in client.get("review/writes").text


@pytest.mark.parametrize("merged", [False, True])
def test_compact_erases_what_was_forgotten_deleted_or_dropped(empty_kb, tmp_path, monkeypatch, merged):
    kb, store = empty_kb, empty_kb._engine.store
    if merged:
        monkeypatch.setattr(upkeep, "SETTLED_ROWS", 256)
        monkeypatch.setattr(upkeep, "FEWEST_MERGED", 512)
    items = {f"e{n}": f"Item {n}" for n in range(300)}
    imported(kb, items | {"deleted": "Xkcdqz one", "dropped": "Xkcdqz two"})
    for source in ("depot", "store"):
        imported(kb, {source + id_: name for id_, name in items.items()}, source)
    lessons = [document(f"Item {n} is here.", "Item", entity=None) for n in range(300)]
    kb.teach(
        [document(SENTENCE, "wvpqzt", entity="e1"), document(SENTENCE, "Qzjxkv", entity="deleted"), *lessons]
    )
    assert bool(store.last.merged) == merged
    kb.forget(kb.labels("e1")[0].id)
    kb.delete("deleted")
    imported(kb, items, sync=True)
    assert holders(tmp_path / "kb") == {"entities.lance", "shards"}
    compact_fully(store)
    assert holders(tmp_path / "kb") == {"entities.lance"}
    let_the_versions_go(monkeypatch)
    compact_fully(store)
    assert holders(tmp_path / "kb") == set()
    reopened = KnowledgeBase(tmp_path / "kb")
    assert (reopened.info()["entities"], len(reopened.labels()), list(faults(store))) == (900, 300, [])


def test_a_small_deletion_leaves_the_disk_with_its_versions(empty_kb, tmp_path, monkeypatch):
    imported(empty_kb, {"a": "Alpha", "b": "Xkcdqz", "c": "Gamma"})
    empty_kb.teach([document(SENTENCE, "wvpqzt", entity="a"), document("See it.", "it", entity="c")])
    empty_kb.forget(empty_kb.labels("a")[0].id)
    empty_kb.delete("b")
    let_the_versions_go(monkeypatch)
    upkeep.clean_up(empty_kb._engine.store)
    assert (holders(tmp_path / "kb"), len(empty_kb.labels()), empty_kb.info()["entities"]) == (set(), 1, 2)


def test_labels_taught_one_at_a_time_take_disk_in_proportion(empty_kb, tmp_path):
    kb = empty_kb
    imported(kb, {"a": "Alpha", "b": "Beta"})
    surfaces = [f"thing {n}" for n in range(404)]
    lessons = [document(f"{'word ' * 40}{name} in {n}.", name, entity="a") for n, name in enumerate(surfaces)]

    def bytes_written(lesson):
        before = set(tmp_path.glob("kb/entities.lance/data/*"))
        kb.teach([lesson])
        return sum(path.stat().st_size for path in set(tmp_path.glob("kb/entities.lance/data/*")) - before)

    first = bytes_written(lessons[0])
    kb.teach(lessons[1:400])
    assert max(map(bytes_written, lessons[400:])) <= first
    view = kb._engine.store.snapshot()
    assert [view.fact(address, "id") for address in view.labelled_as(surfaces[-1])] == ["a"]
    assert len(kb.labels("a")) == 404

    kb.teach([document(f"More of {n}.", "More", entity="a") for n in range(22)])
    assert len(kb._engine.store.snapshot().entity_row("a").layers.taught) == 426
    kb.teach(
        [lessons[0] | {"text": lessons[0]["text"] + " again"}, document("More now.", "More", entity="a")]
    )
    kb.merge("a", "b")
    assert len(kb._engine.store.snapshot().entity_row("b").layers.taught) == len(kb.labels("b")) > 426
