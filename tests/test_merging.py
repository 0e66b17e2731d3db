"""Merged shards, with the sizes at which they start brought down."""

import errno
import shutil
import threading
from pathlib import Path

import faiss
import numpy as np
import pytest
from helpers import WORDS, document, linked_ids

from kbexpand import KnowledgeBase
from kbexpand.pipelines.cluster import Connection
from kbexpand.pipelines.pool import finish
from kbexpand.service.background import BackgroundUpkeep
from kbexpand.store import likeness, upkeep, vector_index
from kbexpand.store.repair import repair
from kbexpand.store.rows import combine
from kbexpand.store.shard_folders import ShardFolders
from kbexpand.store.store import Store
from kbexpand.store.verify import faults

SIZE = 260


def batch(number, **fields):
    words = np.random.default_rng(number).choice(WORDS, (SIZE, 4)).tolist()
    return [
        {"id": f"e{n}", "name": f"Item {n}", "aliases": [f"Kin {n % 50}"], "attributes": {"shelf": n % 7}}
        | {"description": "A Thing of " + " ".join(own), **fields}
        for n, own in enumerate(words, number * SIZE)
    ]


@pytest.fixture
def small_sizes(monkeypatch):
    monkeypatch.setattr(upkeep, "SETTLED_ROWS", SIZE)
    monkeypatch.setattr(upkeep, "FEWEST_MERGED", 3 * SIZE)
    monkeypatch.setattr(vector_index, "_FEW", 50)


@pytest.fixture(scope="module")
def unmerged(tiny_base, tmp_path_factory):
    """Three fragments that are not yet merged, with a replaced row, a deletion and a redirect."""
    kb = KnowledgeBase.create(path := tmp_path_factory.mktemp("unmerged") / "kb", tiny_base)
    for number in range(3):
        kb.register(batch(number))
    kb.register([{"id": "e300", "name": "Renamed"}])
    kb.delete("e5")
    kb.merge("e600", "e601")
    return path


@pytest.fixture
def store(unmerged, tmp_path):
    return Store(shutil.copytree(unmerged, tmp_path / "kb"))


def answers(snapshot):
    ids = [f"e{n}" for n in range(0, 3 * SIZE, 5)]
    resolved = snapshot.resolve(ids)
    cards = snapshot.stored(resolved.values())
    return {
        "rows": {id_: row.entity for id_, row in snapshot.get(ids).items()},
        "cards": {
            id_: (cards[a].id, cards[a].vectors.tolist(), cards[a].words.description.tolist())
            for id_, a in resolved.items()
        },
        "names": [
            {snapshot.fact(address, "id"): tie for address, tie in snapshot.name_matches(name).items()}
            for name in ("Kin 0", "Item 300", "Item 5", "Item 600", "renamed")
        ],
        "shelf": len(snapshot.only(lambda shard: shard.with_attribute("shelf", 3))),
    }


def test_a_merge_changes_no_answer_and_no_version(store, small_sizes):
    before = store.snapshot()
    upkeep.merge_shards(Store(store.path))
    after = store.snapshot()
    assert (after.version, len(after.parts)) == (before.version, len(before.parts) - 2)
    assert answers(after) == answers(before) == answers(Store(store.path).snapshot())
    assert [folder.name for folder in store.shards.root.iterdir()] == ["merged.v5"]
    assert list(faults(store)) == []


def test_merged_rows_can_be_replaced_and_merged_again(store, small_sizes):
    kb = KnowledgeBase(store.path)
    upkeep.merge_shards(store)
    kb.register(batch(1, popularity=1))  # A whole fragment of the merged shard goes.
    kb.register([{"id": "e700", "name": "Other"}])
    for number in (3, 4):
        kb.register(batch(number))
    snapshot = Store(store.path).snapshot()
    assert [len(merged.shard.facts) for merged in snapshot.merged.values()] == [4 * SIZE]
    assert len(snapshot) == 5 * SIZE - 2
    text = "Item 261, Item 700, Other, Item 1299"
    assert linked_ids(kb, document(text, "Item 261", "Other", "Item 1299")) == ["e261", "e700", "e1299"]
    assert (kb.get("e261").popularity, snapshot.name_matches("Item 700")) == (1, {})
    assert list(faults(store)) == []


def test_no_merged_shard_passes_the_limit_by_more_than_a_fragment(empty_kb, tmp_path, monkeypatch):
    for number in range(6):
        empty_kb.register(batch(number))
    for name, rows in (("SETTLED_ROWS", SIZE), ("FEWEST_MERGED", SIZE), ("MOST_MERGED", 3 * SIZE)):
        monkeypatch.setattr(upkeep, name, rows)
    upkeep.merge_shards(store := Store(tmp_path / "kb"))
    assert [len(part.current) for part in store.snapshot().parts.values()] == [3 * SIZE] * 2


@pytest.mark.parametrize(
    ("most", "shards"), [(6 * SIZE, 1), pytest.param(2 * SIZE + 1, 2, marks=pytest.mark.slow)]
)
def test_a_job_ends_by_merging_its_shards(store, small_sizes, monkeypatch, most, shards):
    before = answers(store.snapshot())
    monkeypatch.setattr(upkeep, "MOST_MERGED", most)
    with Connection() as connection:
        finish(connection, store)
    assert len(store.snapshot().listed) == shards
    assert answers(store.snapshot()) == before


@pytest.fixture
def probed(monkeypatch):
    """How many lists each search of a quantised index reads."""
    counts, settings = [], faiss.SearchParametersIVF
    monkeypatch.setattr(
        faiss, "SearchParametersIVF", lambda **own: counts.append(own["nprobe"]) or settings(**own)
    )
    return counts


def test_merged_shards_divide_one_search_between_them(store, small_sizes, probed, monkeypatch):
    for name in ("FEWEST_MERGED", "MOST_MERGED"):
        monkeypatch.setattr(upkeep, name, 2 * SIZE + 1)
    monkeypatch.setattr(vector_index, "_PROBED", 12)
    upkeep.merge_shards(store)
    view = store.snapshot()
    live = sorted(view.resolve(f"e{n}" for n in range(3 * SIZE)).values())
    rows = combine(view.vectors(live))
    found = [hits[0] for hits in view.nearest(rows[::20], 1)]
    assert sorted(probed) == [4, 8]
    assert (
        np.mean([hit == live[best] for hit, best in zip(found, (rows[::20] @ rows.T).argmax(1), strict=True)])
        > 0.9
    )


def test_a_search_reads_fewer_lists_where_they_are_long(store, small_sizes, probed, monkeypatch):
    upkeep.merge_shards(store)
    view = store.snapshot()
    monkeypatch.setattr(vector_index, "_PROBED", 12)
    for rows in (80, 40, 20):  # The lists of a small shard hold 40.
        monkeypatch.setattr(vector_index, "_LIST_ROWS", rows)
        view.nearest(np.ones((1, view.width), np.float32), 1)
    assert probed == [12, pytest.approx(12, abs=1), pytest.approx(6, abs=1)]


def test_a_search_by_spelling_reads_a_part_of_too_long_a_list_and_only_if_it_has_no_other(store, monkeypatch):
    monkeypatch.setattr(likeness, "POSTINGS", 100)
    rare, common = likeness.spelt_like(view := store.snapshot(), ["Item 777", "Item"], 500)
    assert (view.fact(rare[0], "id"), len(rare) < 100) == ("e777", True)
    assert 90 < len(common) <= 100 + len(view.parts)
    assert {address.part for address in common} >= {n for n, p in view.parts.items() if len(p.live) == SIZE}


@pytest.mark.parametrize(("few", "reads_all"), [(100, False), (10_000, True)])
def test_a_search_by_spelling_skips_its_commonest_terms_unless_their_lists_are_short(
    store, monkeypatch, few, reads_all
):
    monkeypatch.setattr(likeness, "_FEW_POSTINGS", few)
    (found,) = likeness.spelt_like(view := store.snapshot(), ["Item 777"], 500)
    assert (view.fact(found[0], "id"), len(found) == 500) == ("e777", reads_all)


def test_a_search_by_spelling_finds_the_same_however_its_columns_are_numbered(store, monkeypatch):
    view, texts, found = store.snapshot(), ["Item 777", "Itme 5", "Kin 12", "Renamd", "", "qqq"], []
    for sparse in (0, 10**6):
        monkeypatch.setattr(likeness, "_SPARSE", sparse)
        found.append([[view.fact(a, "id") for a in own] for own in likeness.spelt_like(view, texts, 20)])
    assert found[0] == found[1]
    assert (found[0][0][0], "e5" in found[0][1], found[0][3], found[0][5]) == ("e777", False, ["e300"], [])


@pytest.mark.parametrize("shelves", [range(7), [3], []])
def test_an_exact_search_finds_the_same_rows_for_many_queries_as_for_one(store, monkeypatch, shelves):
    monkeypatch.setattr(vector_index, "_DECODED", 100)
    view = store.snapshot().only(
        lambda s: s.with_attribute("shelf", list(shelves)) | s.with_fact("id", ["e1"])
    )
    queries = np.random.default_rng(0).standard_normal((20, store.last.width), np.float32)
    assert view.nearest(queries, 5) == [view.nearest(query[None], 5)[0] for query in queries]


@pytest.mark.parametrize("shelves", [range(7), [3], []])
def test_the_quantised_search_finds_the_nearest_of_the_rows_that_a_filter_keeps(store, small_sizes, shelves):
    upkeep.merge_shards(store)
    view = store.snapshot().only(
        lambda s: s.with_attribute("shelf", list(shelves)) | s.with_fact("id", ["e1"])
    )
    live = list(set(view.resolve(f"e{n}" for n in range(3 * SIZE)).values()))
    rows = combine(view.vectors(live))
    found = view.nearest(rows[:40], 5)
    exact = [{live[n] for n in np.argsort(-scores)[:5]} for scores in rows[:40] @ rows.T]
    assert {address for hits in found for address in hits} <= set(live)
    assert np.mean([len(best & set(hits)) / len(best) for best, hits in zip(exact, found, strict=True)]) > 0.9


def test_a_reader_that_lists_just_before_a_merge_rebuilds_nothing(store, small_sizes, monkeypatch):
    listings, merged = iter([frozenset()]), ShardFolders.merged
    upkeep.merge_shards(store)
    monkeypatch.setattr(ShardFolders, "merged", lambda shards, fresh=False: next(listings, merged(shards)))
    assert answers(Store(store.path).snapshot()) == answers(store.snapshot())
    assert len(list(store.shards.root.iterdir())) == 1


@pytest.mark.parametrize("name", ["entities-lists.faiss", "vectors.npy", "ids.npy", "words.npy"])
def test_verify_finds_a_damaged_merged_shard_which_is_then_rebuilt(store, small_sizes, name):
    upkeep.merge_shards(store)
    expected = answers(store.snapshot())
    (folder,) = store.snapshot().listed
    (folder / name).write_bytes((folder / name).read_bytes()[:-2] + b"\1\1")
    assert [fault.shard for fault in faults(Store(store.path))] == [folder]
    assert answers(Store(store.path, thorough=True).last) == expected
    assert list(repair(store.path)) == [f"Rebuilt the shard {folder.name}."]
    assert (list(faults(store)), answers(store.snapshot()), store.last.listed) == ([], expected, {folder})


def test_a_cut_off_index_is_named_and_not_used(store, small_sizes, caplog):
    upkeep.merge_shards(store)
    (index,) = store.shards.root.glob("*/*/entities-lists.faiss")
    index.write_bytes(index.read_bytes()[:1000])
    assert KnowledgeBase(store.path).search("e7")[0].id == "e7"
    assert f"{index.parent.name} is damaged, so it is not used" in caplog.text


def test_the_service_acknowledges_a_write_while_the_shards_merge(store, small_sizes, monkeypatch):
    began, release, write_merged = threading.Event(), threading.Event(), upkeep.write_merged

    def held(*arguments):
        began.set()
        release.wait()
        write_merged(*arguments)

    monkeypatch.setattr(upkeep, "write_merged", held)
    kb = KnowledgeBase(store.path)
    kb._engine.store.upkeep = BackgroundUpkeep(kb._engine.store)
    kb.register([{"id": "first", "name": "First"}])
    began.wait()
    kb.register([{"id": "e7", "name": "During"}])
    release.set()
    while not store.snapshot().merged:
        threading.Event().wait(0.01)
    assert linked_ids(kb, document("During, Item 8", "During", "Item 8")) == ["e7", "e8"]
    assert store.snapshot().name_matches("Item 7") == {}
    kb._engine.store.upkeep.stop()


@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.parametrize(
    "failing", [(Path, "open"), (np, "load"), (Path, "iterdir")], ids=lambda pair: pair[1]
)
def test_a_merged_shard_that_cannot_be_read_is_not_damaged(store, small_sizes, caplog, thorough, failing):
    def fail_in_a_shard(path, *arguments, **options):
        if "merged.v" in str(path):
            raise OSError(errno.EIO, "Input/output error")
        return real(path, *arguments, **options)

    reader, real = Store(store.path, thorough), getattr(*failing)
    expected = answers(reader.snapshot())
    upkeep.merge_shards(store)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*failing, fail_in_a_shard)
        for attempt in (reader.snapshot, lambda: list(repair(store.path))):
            with pytest.raises(OSError, match="Input/output error"):
                attempt()
    assert "damaged" not in caplog.text
    assert reader.snapshot().merged and answers(reader.last) == expected
