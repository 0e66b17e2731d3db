"""OpenStreetMap's groups keep their ids, edits and labels when their keys change."""

import json

import pytest
from helpers import document
from test_ingest_places import as_xml, node

from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.osm import ingest_osm
from kbexpand.sources.corpus import Corpus
from kbexpand.store.store import Store


@pytest.fixture
def sync(empty_kb, tmp_path):
    """A call imports cafés, given as {node: (name, longitude)}, in towns that end at these longitudes."""

    def call(cafes, **towns):
        nodes = [node(number, lon, 0.5, name=name, amenity="cafe") for number, (name, lon) in cafes.items()]
        (tmp_path / "map.osm").write_bytes(as_xml(nodes))
        edges = zip(towns, [0, *towns.values()], towns.values(), strict=False)
        features = [
            {
                "properties": {"city": town},
                "geometry": {"type": "Polygon", "coordinates": [[[w, 0], [e, 0], [e, 1], [w, 1], [w, 0]]]},
            }
            for town, w, e in edges
        ]
        (tmp_path / "towns.json").write_text(json.dumps({"features": features}))
        ingest_osm([tmp_path / "map.osm"], tmp_path / "corpus", tmp_path / "towns.json")
        counts = expand(tmp_path / "corpus", tmp_path / "kb", sync=True, force=True).counts
        version = empty_kb.info()["version"]
        expand(tmp_path / "corpus", tmp_path / "kb", sync=True)
        assert empty_kb.info()["version"] == version, "repeating an import changes nothing"
        return {outcome: count for outcome, count in counts.items() if count and outcome != "encoded"}

    return call


@pytest.fixture
def groups(tmp_path):
    """A call gives each stored group's id and town, by its nodes."""

    def call():
        entities = [row.entity for row in Store(tmp_path / "kb").snapshot().scan() if row.entity]
        return {" ".join(e.members).replace("node/", ""): (e.id, e.attributes["city"]) for e in entities}

    return call


def test_a_group_keeps_its_id_edits_and_labels_when_a_boundary_moves(sync, groups, empty_kb, tmp_path):
    cafes = {1: ("Mocha", 4), 2: ("Latte", 8)}
    sync(cafes, West=5, East=9)
    mocha, latte = groups()["1"][0], groups()["2"][0]
    empty_kb.edit(mocha, add_aliases=["The usual"])
    empty_kb.teach([document("At our corner.", "our corner", entity=mocha)])
    assert sync(cafes, West=3, East=9) == {"changed": 1, "unchanged": 1}
    assert groups() == {"1": (mocha, "East"), "2": (latte, "East")}
    assert (empty_kb.get(mocha).aliases, len(empty_kb.labels(mocha))) == (["The usual"], 1)
    assert {empty_kb.get(e.id).id for e in Corpus.open(tmp_path / "corpus").read_entities()} == {mocha, latte}
    sync({3: ("Mocha", 4), 2: ("Latte", 8)}, West=3, East=9)  # It is drawn anew, under the same key.
    assert groups()["3"] == (mocha, "East")
    sync({3: ("Mocha", 4), 2: ("Latte", 8)}, West=5, East=9)
    assert groups() == {"3": (mocha, "West"), "2": (latte, "East")}


def test_a_namesake_that_gets_a_kept_id_s_key_does_not_get_the_id(sync, groups):
    sync({1: ("Mocha", 4)}, West=5, East=9)
    first = groups()["1"][0]
    assert sync({1: ("Mocha", 4), 2: ("Mocha", 1)}, West=3, East=9) == {"added": 1, "changed": 1}
    second = groups()["2"][0]
    assert groups() == {"1": (first, "East"), "2": (second, "West")} and first != second
    sync({1: ("Mocha", 4), 2: ("Mocha", 1)}, East=3, West=9)
    assert groups() == {"1": (first, "West"), "2": (second, "East")}


def test_groups_that_are_joined_share_their_edits_and_can_part_again(sync, groups, empty_kb):
    cafes = {1: ("Mocha", 1), 2: ("Mocha", 2), 3: ("Mocha", 8)}
    sync(cafes, West=5, East=9)
    larger, smaller = groups()["1 2"][0], groups()["3"][0]
    empty_kb.edit(smaller, add_aliases=["The usual"])
    empty_kb.teach([document("At our corner.", "our corner", entity=smaller)])
    assert sync(cafes, United=9) == {"changed": 1, "renamed": 1}
    assert groups() == {"1 2 3": (larger, "United")}
    joined = empty_kb.get(smaller)
    assert (joined.id, joined.aliases, len(empty_kb.labels(larger))) == (larger, ["The usual"], 1)
    sync(cafes, West=5, East=9)
    assert groups() == {"1 2": (larger, "West"), "3": (smaller, "East")}


def test_a_group_that_moves_into_the_key_of_one_that_is_gone_joins_it(sync, groups, empty_kb):
    sync({1: ("Mocha", 1), 2: ("Mocha", 8)}, West=5, East=9)
    west, east = groups()["1"][0], groups()["2"][0]
    assert sync({2: ("Mocha", 8)}, West=9) == {"changed": 1, "renamed": 1}
    assert (groups(), empty_kb.get(east).id) == ({"2": (west, "West")}, west)


def test_a_new_shop_on_an_old_node_inherits_nothing(sync, groups, empty_kb):
    sync({1: ("Mocha", 4)}, West=9)
    empty_kb.edit(mocha := groups()["1"][0], add_aliases=["The usual"])
    assert sync({1: ("Latte", 4)}, West=9) == {"added": 1, "removed": 1}
    assert (empty_kb.get(mocha), empty_kb.get(groups()["1"][0]).aliases) == (None, [])


def test_merged_registered_and_deleted_groups_do_not_come_back(sync, groups, empty_kb):
    cafes = {1: ("Mocha", 4), 2: ("Moka", 4), 3: ("Latte", 4), 4: ("Chai", 4)}
    sync(cafes, West=9)
    ids = {nodes: id_ for nodes, (id_, _) in groups().items()}
    empty_kb.merge(ids["2"], ids["1"])
    empty_kb.register([empty_kb.get(ids["3"]).model_copy(update={"description": "Mine"})])
    assert sync(cafes, East=9) == {"changed": 2, "kept_online": 2}
    empty_kb.delete(ids["4"])
    assert sync(cafes, East=9) == {"unchanged": 1, "kept_online": 3}
    assert groups() == {"1 2": (ids["1"], "East"), "3": (ids["3"], "West")}
