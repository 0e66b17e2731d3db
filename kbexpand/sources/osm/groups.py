"""Objects to groups. Those that share the paper's key are one entity, whose id hashes that key."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import median
from typing import Any, NamedTuple

import mmh3
import pyarrow as pa

from kbexpand.records.core import Entity, Location
from kbexpand.sources.osm.boundaries import PARTS, Boundaries
from kbexpand.sources.osm.degrees import middle_longitude
from kbexpand.sources.osm.extract import OsmObject, Point
from kbexpand.sources.osm.tags import RAILWAY, STATION, kind_of, tagged_address
from kbexpand.sources.osm.wording import bare_station, description, names
from kbexpand.text.names import normalise

OBJECTS = pa.schema({"id": pa.string(), "tags": pa.string(), "lon": pa.float64(), "lat": pa.float64()})
_KEYED = ("prefecture", "city", "quarter", "road")
_FINEST = {RAILWAY: "prefecture", STATION: "quarter", "region": "country", "district": "prefecture"}
_FINEST |= {"ward": "city", "town": "city", "village": "city", **{part: part for part in PARTS}}
"""The finest part of an address that holds the whole of something of this kind."""
_CELL = 0.02
"""Degrees. With no town to key them by, namesakes join only through neighbouring cells of this size."""


class _Member(NamedTuple):
    id: str
    tags: dict[str, str]
    point: Point | None
    kind: str
    address: dict[str, str]


def to_row(found: OsmObject) -> dict[str, Any]:
    """Return an object as a row of `OBJECTS`."""
    lon, lat = found.point or (None, None)
    return {"id": found.id, "tags": json.dumps(found.tags, ensure_ascii=False), "lon": lon, "lat": lat}


def keyed(objects: pa.Table, boundaries: Boundaries) -> pa.Table:
    """Return each object's `key`, its `hash`, and the `member` that `join` reads."""
    around = boundaries.addresses(*(objects[axis].to_numpy() for axis in ("lon", "lat")))
    keys = []
    members = []
    for row, enclosing in zip(objects.to_pylist(), around, strict=True):
        tags = json.loads(row["tags"])
        kind = kind_of(tags, row["id"].startswith("relation"))
        point = None if row["lon"] is None else (row["lon"], row["lat"])
        if kind == "prefecture":
            point = boundaries.centre(tags["name"]) or point
        known = enclosing | tagged_address(tags) | ({kind: tags["name"]} if kind in PARTS else {})
        parts = (*PARTS, "road")[: PARTS.index(_FINEST[kind]) + 1 if kind in _FINEST else None]
        member = _Member(row["id"], tags, point, kind, {part: known[part] for part in parts if part in known})
        keys.append(_key(member))
        members.append(json.dumps(member, ensure_ascii=False))
    return pa.table({"hash": [mmh3.hash(key, signed=False) for key in keys], "key": keys, "member": members})


def _key(member: _Member) -> str:
    name = member.tags["name"]
    address = [member.address.get(part, "") for part in _KEYED]
    parts = [name, member.tags.get("branch", ""), *address]
    if member.kind in (STATION, RAILWAY):
        parts = [bare_station(name) if member.kind == STATION else name, address[0]]
    return "\n".join([*(normalise(part) if part else "" for part in parts), member.kind])


def join(rows: Iterable[dict[str, Any]]) -> list[Entity]:
    """Return the groups of one bucket's objects, by id. The order of the objects changes nothing."""
    by_key: defaultdict[str, dict[str, _Member]] = defaultdict(dict)
    for key, text in sorted((row["key"], row["member"]) for row in rows):
        member = _Member(*json.loads(text))
        by_key[key][member.id] = member
    groups = (_entity(*group) for key, members in by_key.items() for group in _apart(key, members.values()))
    return sorted(groups, key=lambda entity: entity.id)


def _apart(key: str, found: Iterable[_Member]) -> Iterator[tuple[str, list[_Member]]]:
    """Where the key names no town, each cluster of its members is a group, keyed by its oldest one's cell."""
    members = sorted(found, key=lambda member: (len(member.id), member.id))
    kind = members[0].kind
    address = members[0].address
    town = "prefecture" if kind == STATION or _FINEST.get(kind) == "prefecture" else "city"
    if town in address or _FINEST.get(kind) == "country":
        yield key, members
        return
    size = _CELL * (10 if kind == RAILWAY else 1)
    cells: defaultdict[tuple[int, ...], list[_Member]] = defaultdict(list)
    for member in members:
        cells[tuple(round(degrees / size) for degrees in member.point or ())].append(member)
    for anchor in list(cells):
        cluster = list[_Member]()
        waiting = [anchor]
        while waiting:
            cell = waiting.pop()
            reached = cells.pop(cell, None)
            if reached:
                cluster += reached
                waiting += [(cell[0] + x, cell[1] + y) for x in (-1, 0, 1) for y in (-1, 0, 1) if cell]
        if cluster:
            yield f"{key}\n{anchor}", cluster


def _entity(key: str, members: list[_Member]) -> Entity:
    name = Counter(member.tags["name"] for member in members).most_common(1)[0][0]
    tags = {k: v for member in sorted(members, key=lambda m: len(m.tags)) for k, v in member.tags.items()}
    tags["name"] = name
    central = _central(members)
    attributes: dict[str, Any] = {"kind": central.kind, **central.address}
    branch = tags.get("branch")
    if branch:
        attributes["branch"] = branch
    population = tags.get("population", "").replace(",", "").replace(" ", "")
    if population.isdecimal():
        attributes["population"] = int(population)
    aliases = {
        alias for m in members for alias in names(m.tags, m.kind, m.address.get("city")) if alias.strip()
    }
    point = central.point
    return Entity(
        id=f"osm:{hashlib.sha256(key.encode()).hexdigest()[:20]}",
        name=name,
        aliases=sorted(aliases - {name}),
        description=description(tags, central.kind, central.address),
        attributes=attributes,
        location=Location(lon=round(point[0], 7), lat=round(point[1], 7)) if point else None,
        members=sorted(member.id for member in members),
        same_as=sorted({f"wikidata:{m.tags['wikidata']}" for m in members if "wikidata" in m.tags}),
    )


def _central(members: list[_Member]) -> _Member:
    """The member nearest to the median of them all, so that a road's location lies on the road."""
    points = [member.point for member in members if member.point]
    if not points:
        return members[0]
    lons, lats = zip(*points, strict=True)
    lon = middle_longitude(lons, median)
    lat = median(lats)
    return min(members, key=lambda m: abs(m.point[0] - lon) + abs(m.point[1] - lat) if m.point else 1e9)
