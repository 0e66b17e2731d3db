import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import document, linked_ids

from kbexpand import Entity, InputError, KnowledgeBase
from kbexpand.store.rows import Row
from kbexpand.store.store import Change, Store
from kbexpand.store.upkeep import FAN_IN
from kbexpand.store.verify import faults


def entities(count, prefix="e"):
    return [{"id": f"{prefix}{n}", "name": f"Item {prefix}{n}"} for n in range(count)]


def test_every_field_survives_and_another_reader_sees_it_at_once(empty_kb, tmp_path):
    reader = KnowledgeBase(tmp_path / "kb")
    entity = Entity(
        id="a/b 'c' 😀",
        name="Näme\0",
        aliases=["other"],
        description="About it.",
        sentences=[{"text": "See 東京.", "start": 4, "end": 6}],
        attributes={"kind": ["x", {"y": None}], "n": 1.5},
        location={"lat": 1, "lon": 2},
        members=["node/1"],
        same_as=["wikidata:Q1"],
        popularity=3,
        counts={"wiki": {"other": 2}},
    )
    version = empty_kb.register([entity])
    assert reader.get(entity.id) == entity
    assert reader.info()["version"] == version
    assert reader.search(entity.name)[0].id == entity.id
    assert list(faults(Store(tmp_path / "kb"))) == []


def test_repeating_a_write_changes_nothing(empty_kb, tmp_path):
    version = empty_kb.register(entities(3))
    assert empty_kb.register(entities(3) * 2) == version + 1
    assert empty_kb.register([]) == version + 1
    assert Store(tmp_path / "kb").last.fragments.keys() == {0}


def test_a_source_replaces_only_its_own_counts(empty_kb):
    for counts in ({"a": {"x": 1}, "b": {"x": 2}}, {"a": {"y": 3}}, {}):
        empty_kb.register([{"id": "e", "name": "x", "counts": counts}])
    assert empty_kb.get("e").counts == {"a": {"y": 3}, "b": {"x": 2}}


def test_a_replaced_name_no_longer_links(empty_kb):
    empty_kb.register([{"id": "e", "name": "Alpha"}])
    empty_kb.register([{"id": "e", "name": "Beta"}])
    assert linked_ids(empty_kb, document("Alpha and Beta", "Alpha", "Beta")) == [None, "e"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"id": "x", "name": " "}, r"entities\[2\]: name: is blank"),
        ({"name": "x"}, "id: is missing"),
        ({"id": "x", "name": "x", "alias": []}, "alias: is not a known field"),
        ({"id": "x", "name": "\ud800"}, "name"),
        ({"id": "x", "name": "x", "popularity": float("nan")}, "popularity"),
        ({"id": "x", "name": "x", "sentences": [{"text": "ab", "start": 1, "end": 3}]}, r"sentences\[0\]"),
        ({"id": "e0", "name": "Another"}, r"entities\[0\] and entities\[2\] differ"),
    ],
)
def test_a_batch_with_a_bad_entity_stores_nothing(empty_kb, bad, message):
    before = empty_kb.info()
    with pytest.raises(InputError, match=message):
        empty_kb.register([*entities(2), bad])
    assert empty_kb.info() == before


def test_racing_writers_lose_nothing_and_leave_one_row_an_id(empty_kb, tmp_path):
    def write(prefix):
        kb = KnowledgeBase(tmp_path / "kb")
        for entity in entities(12, prefix):
            kb.register([entity, {"id": "shared", "name": entity["name"]}])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, "abc"))
    assert empty_kb.info()["entities"] == 37
    assert list(faults(Store(tmp_path / "kb"))) == []


def test_a_write_is_planned_again_if_its_id_changed_meanwhile(empty_kb, tmp_path):
    seen = []

    def plan(snapshot):
        seen.append(snapshot.version)
        if len(seen) == 1:
            empty_kb.register(entities(1))
        return Change([Row("e0", "job", Entity(id="e0", name="Later"))])

    Store(tmp_path / "kb").write(plan)
    assert len(seen) == 2
    assert (empty_kb.info()["entities"], empty_kb.get("e0").name) == (1, "Later")


def test_a_snapshot_stays_as_it_was(empty_kb, tmp_path):
    empty_kb.register(entities(300))
    snapshot = Store(tmp_path / "kb").snapshot()
    empty_kb.register({**entity, "name": "Renamed"} for entity in entities(300))
    assert len(snapshot.name_matches("Item e7")) == 1
    assert snapshot.get(["e7"])["e7"].entity.name == "Item e7"


def test_small_writes_are_compacted_and_deletions_outlive_that(empty_kb, tmp_path):
    empty_kb.register(entities(1, "gone"))
    empty_kb.delete("gone0")
    for entity in entities(2 * FAN_IN + 3):
        empty_kb.register([entity])
    snapshot = Store(tmp_path / "kb").snapshot()
    assert len(snapshot.parts) < FAN_IN
    assert len(snapshot) == 2 * FAN_IN + 3
    assert snapshot.get(["gone0"])["gone0"].entity is None


def test_a_write_returns_its_own_version_and_not_a_compaction_s(run, empty_kb, tmp_path):
    versions = [empty_kb.register([entity]) for entity in entities(FAN_IN)]
    compaction = empty_kb.info()["version"]
    assert versions == list(range(versions[0], compaction))
    status, _, message = run("rollback", compaction, "--kb", tmp_path / "kb")
    assert (status, "nothing to undo" in message) == (2, True)
    assert run("rollback", versions[-1], "--kb", tmp_path / "kb")[0] == 0
    assert (empty_kb.get(f"e{FAN_IN - 1}"), empty_kb.info()["entities"]) == (None, FAN_IN - 1)


@pytest.mark.parametrize("hint", ['{"version": 2}', '{"version": 99}', '{"version": "3"}', "", None])
def test_the_newest_version_is_found_whatever_lance_s_hint_says(empty_kb, tmp_path, hint):
    version = empty_kb.register(entities(1))
    (path := tmp_path / "kb/entities.lance/_versions/latest_version_hint.json").unlink()
    if hint is not None:
        path.write_text(hint)
    assert Store(tmp_path / "kb").last.version == version


def test_lost_indexes_are_rebuilt_from_the_table(empty_kb, tmp_path):
    empty_kb.register(entities(300))
    shutil.rmtree(tmp_path / "kb" / "shards")
    assert linked_ids(KnowledgeBase(tmp_path / "kb"), document("Item e7", "Item e7")) == ["e7"]
    assert len(list((tmp_path / "kb" / "shards").iterdir())) == 1


def test_a_folder_that_is_not_a_kb_is_left_alone(tmp_path, tiny_base):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is not a knowledge base"):
        KnowledgeBase(tmp_path)
    with pytest.raises(InputError, match="Give a new path"):
        KnowledgeBase.create(tmp_path, tiny_base)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
