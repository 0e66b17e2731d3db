"""Streaming an extract's named objects, each with a location, and its boundaries."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import osmium
import shapely
from osmium.filter import IdFilter, KeyFilter

from kbexpand.records.errors import InputError
from kbexpand.sources.files import open_bytes
from kbexpand.sources.osm.boundaries import Area, polygon
from kbexpand.sources.osm.degrees import middle_longitude
from kbexpand.sources.osm.overpass import is_overpass, overpass_to_pbf
from kbexpand.sources.osm.tags import admin_level, area_kind

FAULTS = ("incomplete_ways", "broken_polygons", "unlocated_objects")
_FORMATS = {".pbf": "pbf", ".osm": "osm", ".xml": "osm", ".json": "json"}
_SAMPLED = 16
"""The members that locate a relation that is no boundary."""
Point = tuple[float, float]
"""Longitude and latitude."""


class OsmObject(NamedTuple):
    """A named node, way or relation. Its id is such as way/12."""

    id: str
    tags: dict[str, str]
    point: Point | None


class _Relation(NamedTuple):
    id: int
    tags: dict[str, str]
    members: list[tuple[str, int, str]]


def file_format(path: Path) -> str:
    """Return a file's format as osmium names it, such as osm.bz2."""
    open_bytes(path).close()
    name = Path(path.name.lower())
    packing = name.suffix if name.suffix in (".gz", ".bz2") else ""
    suffix = Path(name.name.removesuffix(packing)).suffix
    if suffix not in _FORMATS:
        fault = "holds changes, not an extract" if suffix == ".osc" else "is not named as an extract is"
        raise InputError(
            f"{path} {fault}. Give a whole .osm.pbf, .osm or Overpass .json, or its .gz or .bz2."
        )
    return _FORMATS[suffix] + packing


class Extracts:
    """Reads a file once for each type of object, so that their order in it does not matter."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self.areas = list[Area]()
        self.faults = Counter(dict.fromkeys(FAULTS, 0))

    def read(self, path: Path) -> Iterator[OsmObject]:
        """Yield a file's named objects, and note its boundaries and faults."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            source = path
            form = file_format(path)
            try:
                if is_overpass(path):
                    source = Path(folder) / "overpass.pbf"
                    overpass_to_pbf(path, source)
                    form = "pbf"
                nodes = osmium.index.create_map(f"sparse_file_array,{folder}/nodes")
                for found in self._objects(osmium.io.File(str(source), form), nodes):
                    if found.tags["name"].strip(" \u3000;"):
                        self.faults["unlocated_objects"] += found.point is None
                        yield found
            except (RuntimeError, UnicodeDecodeError, osmium.InvalidLocationError) as error:
                raise InputError(f"{path} is cut off or damaged ({error}). Get a whole copy.") from None

    def _objects(self, file: osmium.io.File, nodes: Any) -> Iterator[OsmObject]:
        locator = osmium.NodeLocationsForWays(nodes)
        locator.ignore_errors()
        for node in _scan(file, osmium.osm.NODE, locator, KeyFilter("name")):
            yield OsmObject(f"node/{node.id}", dict(node.tags), _point(node.location))
        for way in _scan(file, osmium.osm.WAY, KeyFilter("name"), locator):
            points = [_point(node.location) for node in way.nodes]
            self.faults["incomplete_ways"] += None in points
            yield OsmObject(f"way/{way.id}", dict(way.tags), _middle(list(filter(None, points))))
        relations = [_relation(found) for found in _scan(file, osmium.osm.RELATION, KeyFilter("name"))]
        located, lines = _members(file, relations, locator, nodes)
        for relation in relations:
            yield OsmObject(f"relation/{relation.id}", relation.tags, self._locate(relation, located, lines))

    def _locate(
        self, relation: _Relation, located: dict[tuple[str, int], Point | None], lines: dict[int, np.ndarray]
    ) -> Point | None:
        """At its label or its seat, or else inside its polygon, or else among its members."""
        points = {role: point for kind, ref, role in relation.members if (point := located.get((kind, ref)))}
        ways = [ref for kind, ref, _ in relation.members if kind == "w"]
        kind = area_kind(relation.tags)
        if kind and ways:
            shape, whole = polygon([lines[ref] for ref in ways if ref in lines], len(ways))
            self.faults["broken_polygons"] += not whole
            if not shape.is_empty:
                self.areas.append(Area({kind: relation.tags["name"]}, shape))
                points["center"] = shapely.point_on_surface(shape).coords[0]
        marked = next((points[role] for role in ("label", "admin_centre", "center") if role in points), None)
        return marked or _middle(list(filter(None, (located.get(m[:2]) for m in relation.members))))


def _members(
    file: osmium.io.File, relations: list[_Relation], locator: Any, nodes: Any
) -> tuple[dict[tuple[str, int], Point | None], dict[int, np.ndarray]]:
    """The location of each member, and the whole ways of the boundaries."""
    members = {(kind, ref) for relation in relations for kind, ref, _ in relation.members if ref > 0}
    outlines = {ref for r in relations if admin_level(r.tags) for kind, ref, _ in r.members if kind == "w"}
    located = {}
    lines = {}
    osmium.apply(osmium.io.FileBuffer(b"w1\n", "opl"), locator)  # The index is sorted when a way first comes.
    for kind, ref in members:
        with suppress(KeyError):
            located[kind, ref] = _point(nodes.get(ref)) if kind == "n" else None
    for way in _scan(file, osmium.osm.WAY, IdFilter(ref for kind, ref in members if kind == "w"), locator):
        points = [_point(node.location) for node in way.nodes]
        located["w", way.id] = _middle(list(filter(None, points)))
        if way.id in outlines and len(points) > 1 and None not in points:
            lines[way.id] = np.array(points)
    return located, lines


def _scan(file: osmium.io.File, bits: Any, *filters: Any) -> Iterator[Any]:
    with osmium.io.Reader(file, bits) as reader:
        objects: Iterator[Any] = osmium.OsmFileIterator(reader, *filters)
        yield from (found for found in objects if not found.deleted)


def _relation(relation: Any) -> _Relation:
    tags = dict(relation.tags)
    members = [(m.type, m.ref, m.role) for m in relation.members if m.type != "r"]
    step = 1 if admin_level(tags) else 1 + len(members) // _SAMPLED
    return _Relation(relation.id, tags, members[::-step])


def _point(location: Any) -> Point | None:
    return (location.lon, location.lat) if location.valid() else None


def _middle(points: list[Point]) -> Point | None:
    """The centre of a ring's box, or the middle point of a line."""
    if len(points) > 2 and points[0] == points[-1]:
        lons, lats = zip(*points, strict=True)
        return middle_longitude(lons), (min(lats) + max(lats)) / 2
    return points[len(points) // 2] if points else None
