"""OpenStreetMap extracts and GeoNames dumps."""

import bz2
import gzip
import json
import random
import zipfile
from xml.sax.saxutils import quoteattr

import osmium
import pyarrow as pa
import pytest
from helpers import shared_data

from kbexpand import InputError, KnowledgeBase
from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.osm import ingest_osm
from kbexpand.sources.corpus import Corpus
from kbexpand.sources.geonames import read_geonames
from kbexpand.sources.osm import groups
from kbexpand.sources.osm.boundaries import Boundaries, read_boundaries
from kbexpand.sources.osm.extract import Extracts


def node(number, lon, lat, **tags):
    return {"type": "node", "id": number, "lon": lon, "lat": lat, "tags": tags}


def way(number, nodes, **tags):
    return {"type": "way", "id": number, "nodes": nodes, "tags": tags}


def area(number, name, level, *ways):
    members = [{"type": "way", "ref": ref, "role": "outer"} for ref in ways]
    tags = {"name": name, "boundary": "administrative", "admin_level": str(level)}
    return {"type": "relation", "id": number, "members": members, "tags": tags}


def corners(first, west, east):
    return [node(first + n, *point) for n, point in enumerate([(west, 0), (east, 0), (east, 1), (west, 1)])]


STATION = {"name:ja-Hira": "ちが さき", "name:en": "Chigasaki", "name:etymology": "No name"}
TOWNS = [
    *corners(1, 0, 1),
    *corners(5, 1, 2),
    node(10, 0.99, 0.5, name="Café", amenity="cafe", cuisine="coffee_shop"),
    node(11, 1.01, 0.5, name="Café", amenity="cafe"),
    node(12, 0.5, 0.5, name="ＣＡＦＥ", amenity="cafe", branch="North"),
    node(13, 0.99, 0.2, name="茅ヶ崎", railway="station", wikidata="Q1", **STATION),
    node(14, 1.01, 0.2, name="茅ケ崎駅", public_transport="stop_position", train="yes"),
    *(node(20 + n, 0.1 + n / 5, 0.8) for n in range(4)),
    way(1, [1, 2, 3]),
    way(2, [1, 4, 3]),
    way(3, [5, 6, 7, 8, 5]),
    way(4, [1, 6, 7, 4, 1]),
    way(5, [20, 21], name="High Street", highway="primary"),
    way(6, [21, 22, 23, 999], name="High street", highway="residential"),
    way(7, [998, 999], name="Lost Lane", highway="path"),
    area(1, "西市", 7, 1, 2),
    area(2, "東市", 7, 3),
    area(3, "大海県", 4, 4),
    area(4, "Torn", 9, 1, 997),
]


def as_xml(elements):
    lines = []
    for element in elements:
        own = " ".join(f'{key}="{element[key]}"' for key in ("id", "lat", "lon") if key in element)
        inner = [f'<nd ref="{ref}"/>' for ref in element.get("nodes", ())]
        inner += [
            '<member type="{type}" ref="{ref}" role="{role}"/>'.format(**m)
            for m in element.get("members", ())
        ]
        inner += [f"<tag k={quoteattr(key)} v={quoteattr(value)}/>" for key, value in element["tags"].items()]
        lines.append(f"<{element['type']} {own}>{''.join(inner)}</{element['type']}>")
    return "\n".join(['<osm version="0.6">', *lines, "</osm>"]).encode()


def write(path, elements):
    name = path.name.lower()
    if name.endswith(".pbf"):
        with osmium.SimpleWriter(str(path)) as writer:
            for found in osmium.FileProcessor(osmium.io.FileBuffer(as_xml(elements), "osm")):
                writer.add(found)
        return path
    content = json.dumps({"elements": elements}, indent=1).encode() if ".json" in name else as_xml(elements)
    path.write_bytes({".gz": gzip.compress, ".bz2": bz2.compress}.get(path.suffix.lower(), bytes)(content))
    return path


def grouped(path, given=()):
    """What `ingest osm` computes, with no Ray."""
    extracts = Extracts(path.parent)
    table = pa.Table.from_pylist([groups.to_row(found) for found in extracts.read(path)], groups.OBJECTS)
    return groups.join(groups.keyed(table, Boundaries([*extracts.areas, *given])).to_pylist())


def by_member(entities):
    return {member: entity for entity in entities for member in entity.members}


@pytest.mark.parametrize("workers", [None, pytest.param(2, marks=pytest.mark.slow)])
def test_objects_form_groups_by_the_papers_key(tmp_path, workers):
    summary = ingest_osm([write(tmp_path / "towns.osm.pbf", TOWNS)] * 2, tmp_path / "corpus", workers=workers)
    faults = {name: summary[name] for name in ("incomplete_ways", "broken_polygons", "unlocated_objects")}
    assert faults == {"incomplete_ways": 4, "broken_polygons": 2, "unlocated_objects": 2}
    found = by_member(Corpus.open(tmp_path / "corpus").read_entities())
    assert [found[f"node/{n}"].members for n in (10, 11, 12)] == [["node/10"], ["node/11"], ["node/12"]]
    assert found["node/10"].description == "coffee shop cafe in 西市, 大海県"
    assert found["node/11"].attributes == {"kind": "cafe", "prefecture": "大海県", "city": "東市"}
    assert found["node/12"].aliases == ["ＣＡＦＥ North"]
    assert (found["way/5"].members, found["way/5"].location.lat) == (["way/5", "way/6"], 0.8)
    assert found["way/7"].location is None
    assert found["relation/3"].aliases == ["大海"]
    station = found["node/13"]
    assert (station.members, station.same_as) == (["node/13", "node/14"], ["wikidata:Q1"])
    assert {"茅ヶ崎駅", "ちがさき", "Chigasaki Station"} <= {
        *station.aliases
    } and "No name" not in station.aliases
    assert station.id == "osm:bcc714fdfd7cdfc8212c"  # Users keep ids, so no release may change one.


@pytest.mark.parametrize(
    ("name", "aliases"),
    [("Port Hercule de Monaco", ["Port Hercule"]), ("Cathédrale de Monaco", []), ("Le Café de Paris", [])],
)
def test_a_name_may_lose_its_own_city(tmp_path, name, aliases):
    found = {"type": "node", "id": 1, "lat": 1, "lon": 2, "tags": {"name": name, "addr:city": "Monaco"}}
    assert [entity.aliases for entity in grouped(write(tmp_path / "a.json", [found]))] == [aliases]


@pytest.mark.parametrize("name", ["a.osm", "A.OSM.BZ2", "a.xml.gz", "a.json", "a.json.gz"])
def test_every_format_and_order_gives_the_same_groups(tmp_path, name):
    shuffled = random.Random(name).sample(TOWNS, len(TOWNS))
    assert grouped(write(tmp_path / name, shuffled)) == grouped(write(tmp_path / "b.osm.pbf", TOWNS))


def test_overpass_centres_and_geometry_locate_objects(tmp_path):
    ring = [{"lon": lon, "lat": lat} for lon, lat in [(0, 0), (4, 0), (4, 4), (0, 4), (0, 0)]]
    town = area(1, "Town", 8, 7)
    town["members"][0]["geometry"] = ring
    park = way(1, [1, 2], name="Park\0", leisure="park", alt_name=None) | {"center": {"lat": 1.5, "lon": 2.5}}
    path = write(tmp_path / "a.json", [{"type": "count", "id": 0}, park, town])
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    found = by_member(grouped(path))["way/1"]
    assert (found.location.lat, found.location.lon, found.attributes["city"]) == (1.5, 2.5, "Town")
    assert (found.name, found.aliases) == ("Park", [])


OVERPASS_XML = """<?xml version="1.0" encoding="UTF-8"?>
<osm version="0.6" generator="Overpass API 0.7.62"><note>From OSM.</note><meta osm_base="2026-01-01"/>
<way id="1"><center lat="1.5" lon="2.5"/><nd ref="1"/><nd ref="2"/><tag k="name" v="Park"/></way>
<way id="2"><nd/><nd ref="3" lat="1" lon="3"/><tag k="name" v="Lane"/></way>
<relation id="1"><bounds minlat="0" minlon="0" maxlat="4" maxlon="4"/><member type="way" ref="7" role="outer">
<nd lat="0" lon="0"/><nd lat="0" lon="4"/><nd lat="4" lon="4"/><nd lat="4" lon="0"/><nd lat="0" lon="0"/>
</member><tag k="name" v="Town"/><tag k="boundary" v="administrative"/><tag k="admin_level" v="8"/></relation>
<count id="0"><tag k="total" v="3"/></count></osm>"""


def test_overpass_xml_is_located_and_refused_if_it_timed_out(tmp_path):
    (path := tmp_path / "a.osm").write_text(OVERPASS_XML)
    found = {e.name: (e.location.lat, e.location.lon, e.attributes["city"]) for e in grouped(path)}
    assert found == {"Park": (1.5, 2.5, "Town"), "Lane": (1, 3, "Town"), "Town": (2, 2, "Town")}
    remark = '<remark> runtime error: Query timed out in "print" at line 4 after 26 seconds. </remark></osm>'
    for end, message in ((remark, "Overpass says 'runtime error"), ("", "is cut off or damaged")):
        path.write_text(OVERPASS_XML.replace("</osm>", end))
        with pytest.raises(InputError, match=message):
            grouped(path)


@pytest.mark.parametrize(("west", "east"), [(177, -179), (-179, 177)])
def test_a_place_across_the_date_line_stays_there(tmp_path, west, east):
    box = {"minlon": west, "maxlon": east, "minlat": -19, "maxlat": -15}
    fiji = {"type": "relation", "id": 1, "bounds": box, "tags": {"name": "Fiji"}}
    path = write(tmp_path / "a.json", [fiji, *corners(1, west, east), way(1, [1, 2, 3, 4, 1], name="Reef")])
    assert [entity.location.lon for entity in grouped(path)] == [179, 179]


def test_a_boundary_that_lacks_a_way_is_bridged(tmp_path):
    sides = [way(n, pair) for n, pair in enumerate([[1, 9], [9, 2], [2, 3], [3, 4]], 1)]
    elements = [*corners(1, 0, 1), node(9, 0.5, 0), node(10, 0.1, 0.5, name="Pier"), *sides]
    found = by_member(grouped(write(tmp_path / "a.osm", [*elements, area(1, "Port", 8, 1, 2, 3, 4, 999)])))
    assert found["node/10"].attributes["city"] == "Port"


def test_with_no_boundary_only_neighbours_join(tmp_path):
    cafes = [node(n, lon, 50, name="Café", amenity="cafe") for n, lon in enumerate([8, 8.001, 8.3], 1)]
    found = grouped(write(tmp_path / "a.osm", cafes))
    assert sorted(group.members for group in found) == [["node/1", "node/2"], ["node/3"]]
    assert grouped(write(tmp_path / "b.osm", cafes[2:])) == [by_member(found)["node/3"]]


def test_given_boundaries_fill_in_what_the_tags_lack(tmp_path):
    bow_tie = {"type": "Polygon", "coordinates": [[[0, 0], [2, 2], [2, 0], [0, 2], [0, 0]]]}
    features = [
        {"properties": {"Prefecture": "P", "CITY": "C"}, "geometry": shape} for shape in (bow_tie, None)
    ]
    (path := tmp_path / "b.geojson").write_text(json.dumps({"features": features}))
    repaired, broken = read_boundaries(path)
    shops = [node(1, 0.1, 1, name="A"), node(2, 2.01, 1, name="Pier"), node(3, 3, 1, name="Far")]
    shops.append(node(4, 0.1, 1, name="B", **{"addr:city": "Own"}))
    found = by_member(grouped(write(tmp_path / "a.osm", shops), [repaired]))
    assert broken is None
    assert [found[f"node/{n}"].attributes.get("city") for n in (1, 2, 3, 4)] == ["C", "C", None, "Own"]
    path.write_text(json.dumps({"features": [{"properties": {"N03_001": "P"}, "geometry": bow_tie}]}))
    with pytest.raises(InputError, match="no feature has a property named country, prefecture"):
        list(read_boundaries(path))


@pytest.mark.parametrize("name", ["a.osm.pbf", "a.osm", "a.osm.gz", "a.osm.bz2", "a.json", "a.json.gz"])
def test_a_cut_off_extract_is_an_error_and_changes_nothing(tmp_path, name):
    (out := tmp_path / "corpus").mkdir()
    whole = write(path := tmp_path / name, TOWNS).read_bytes()
    for length in (0, len(whole) // 2, len(whole) - 3):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=rf"{name} (is cut off|has no node)"):
            ingest_osm([path], out)
        assert sorted(tmp_path.rglob("*")) == [path, out]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.osc.gz", "", "holds changes"),
        ("a.csv", "", "is not named as an extract"),
        ("a.json", json.dumps({"elements": TOWNS, "remark": "runtime error: timed out"}), "Overpass says"),
        ("a.json", '{"elements": [{"type": "node"}]}', r"elements\[0\]"),
        ("a.json", '{"features": []}', "has no node"),
        ("a.json", '{"elements": ' + "[" * 5000, "nested"),
        ("a.osm", f"<osm generator='Overpass'><way>{'<member>' * 5000}{'</member>' * 5000}</way>", "no node"),
    ],
    ids=range(7),
)
def test_what_is_no_extract_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        ingest_osm([tmp_path / name], tmp_path / "corpus")


@pytest.mark.slow
def test_syncing_a_newer_extract_equals_a_fresh_import(tiny_base, tmp_path):
    corpora = {}
    for name in ("monaco-old.osm.gz", "monaco.osm.pbf"):
        ingest_osm([shared_data(f"geo/osm/{name}")], tmp_path / name)
        corpora[name] = {entity.id: entity for entity in Corpus.open(tmp_path / name).read_entities()}
    old, new = corpora.values()
    KnowledgeBase.create(tmp_path / "kb", tiny_base)
    for name in corpora:
        counts = expand(tmp_path / name, tmp_path / "kb", sync=True, force=True, workers=1).counts
    assert counts["unchanged"] == sum(old.get(id_) == entity for id_, entity in new.items()) > 0
    kb = KnowledgeBase(tmp_path / "kb")
    assert kb.info()["sources"] == {"osm": len(new)}
    stored = {row.id: row.entity for row in kb._engine.store.snapshot().scan() if row.entity}
    assert without_ids(stored) == without_ids(new)
    kept = (stored.keys() & old.keys()) - new.keys()
    assert kept and all(set(stored[id_].members) & set(old[id_].members) for id_ in kept)
    assert counts["removed"] + counts["renamed"] == len(old.keys() - stored.keys())


def without_ids(entities):
    return {tuple(entity.members): entity.model_dump(exclude={"id"}) for entity in entities.values()}


def test_geonames_dumps_take_their_areas_names_from_the_code_files(tmp_path):
    town = "4717560|Paris|Paris|PRX,Paris|33.66|-95.55|P|PPLA2|US||TX|277|||24782|183|180|Zone|2017-03-09"
    with zipfile.ZipFile(dump := tmp_path / "cities500.zip", "w") as archive:
        archive.writestr("readme.txt", "Not a dump.")
        archive.writestr("cities500.txt", town.replace("|", "\t") + "\r\n\r\n")
    (codes := tmp_path / "codes.txt").write_text(
        "# ISO\nUS|USA|840|US|United States|Washington|9|327167434|NA|.us|USD|Dollar|1|#|x|en|6252001|CA|\n"
        "US.TX|Texas|Texas|4736286\n".replace("|", "\t")
    )
    paris, country, texas = (entity for _, entity in read_geonames([dump, codes]))
    assert (paris.id, paris.aliases, paris.location.lon) == ("geonames:4717560", ["PRX"], -95.55)
    within = {"country": "United States", "admin1": "Texas"}
    assert paris.attributes == {"kind": "populated place", "population": 24782, **within}
    assert texas.attributes == {"kind": "admin1", "country": "United States"}
    assert country.attributes == {"kind": "country", "population": 327167434}
    codes.write_text("\r".join(['"' + town.replace("|", '"\t"') + '"'] * 2))
    assert [entity.aliases for _, entity in read_geonames([codes])] == [["PRX"]] * 2
    codes.write_text(town.replace("|", "\t")[:60])
    with pytest.raises(InputError, match=r"codes\.txt, line 1: not a line of a GeoNames dump"):
        list(read_geonames([codes]))
