"""An Overpass answer, in JSON or XML, rewritten as PBF so that every extract is read in one way."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, iterparse

import ijson
import osmium
from osmium.osm.mutable import Node, Relation, Way

from kbexpand.records.errors import InputError
from kbexpand.sources.files import beginning, kind_of, open_bytes, skip_byte_order_mark, stream_items
from kbexpand.sources.osm.degrees import middle_longitude

_FIRST_SPARE_ID = 2**36
"""Overpass gives coordinates where OSM has members. Each becomes an untagged object with an id from here."""
_TYPES = {"node": "n", "way": "w", "relation": "r"}
_OVERPASS_XML = re.compile(rb"generator=.Overpass|<(?:center|remark|meta osm_base)\b|<nd [^>]*lat=")
_NUMBERS = {"id": int, "ref": int} | dict.fromkeys(["minlat", "minlon", "maxlat", "maxlon"], float)


def is_overpass(path: Path) -> bool:
    """Return whether a file is an Overpass answer, whose additions osmium refuses or passes over."""
    if kind_of(path) in (".json", ".pbf"):
        return kind_of(path) == ".json"
    return bool(_OVERPASS_XML.search(beginning(path)))


def overpass_to_pbf(path: Path, out: Path) -> None:
    """Write an Overpass answer as PBF."""
    with osmium.SimpleWriter(str(out)) as writer:
        converter = _Converter(writer)
        index = 0
        try:
            for element in _json_elements(path) if kind_of(path) == ".json" else _xml_elements(path):
                converter.add(element)
                index += 1
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{path}: elements[{index}] is no node, way or relation as Overpass writes them ({error!r}). "
                "Run the query again."
            ) from None


def _check_remark(path: Path, remark: str) -> None:
    """A query that runs out of time or memory still ends as a valid file."""
    if "error" in remark:
        raise InputError(f"{path} is cut off: Overpass says {remark.strip()!r}. Run a smaller query.")


def _json_elements(path: Path) -> Iterator[dict[str, Any]]:
    yield from _items(path, "elements.item")
    for remark in _items(path, "remark"):
        _check_remark(path, str(remark))


def _xml_elements(path: Path) -> Iterator[dict[str, Any]]:
    with open_bytes(path) as file:
        try:
            events = iterparse(file, ("start", "end"))
            _, root = next(events)
            for event, element in events:
                if event == "start":
                    continue
                if element.tag == "remark":
                    _check_remark(path, element.text or "")
                elif element.tag in _TYPES:
                    yield {"type": element.tag, **_as_json(element)}
                    root.clear()
        except (ParseError, OSError) as error:
            raise InputError(f"{path} is cut off or damaged ({error}). Get a whole copy.") from None


def _as_json(element: Element) -> dict[str, Any]:
    fields: dict[str, Any] = {name: _NUMBERS.get(name, str)(value) for name, value in element.items()}
    if not len(element):
        return fields
    nodes = list(map(_as_json, element.iterfind("nd")))
    fields["geometry"] = nodes if any("lat" in node for node in nodes) else []
    fields["nodes"] = [node["ref"] for node in nodes if "ref" in node]
    fields["tags"] = {tag.get("k"): tag.get("v") for tag in element.iterfind("tag")}
    fields["members"] = list(map(_as_json, element.iterfind("member")))
    return fields | {child.tag: _as_json(child) for child in element if child.tag in ("center", "bounds")}


def _items(path: Path, prefix: str) -> Iterator[Any]:
    with open_bytes(path) as file:
        try:
            skip_byte_order_mark(file)
            yield from stream_items(iter(partial(file.read, 2**16), b""), prefix, path, use_float=True)
        except (ijson.JSONError, OSError, UnicodeDecodeError) as error:
            fault = str(error).splitlines()[0]
            raise InputError(
                f"{path} is cut off, or is not UTF-8 JSON ({fault}). Get a whole copy."
            ) from None


class _Converter:
    def __init__(self, writer: osmium.SimpleWriter) -> None:
        self._writer = writer
        self._spare = count(_FIRST_SPARE_ID)

    def add(self, element: dict[str, Any]) -> None:
        if element["type"] not in _TYPES:
            return  # An area or a count.
        given = ((key, str(value)) for key, value in element.get("tags", {}).items() if value is not None)
        tags = {
            key.replace("\0", ""): value.replace("\0", "") for key, value in given
        }  # A NUL crashes osmium.
        fields = dict[str, Any](id=int(element["id"]), tags=tags)
        centre = _centre(element)
        if element["type"] == "node":
            self._writer.add_node(Node(location=centre, **fields))
        elif element["type"] == "way":
            nodes = self._line(element) or ([self._node(centre)] if centre else element.get("nodes", []))
            self._writer.add_way(Way(nodes=nodes, **fields))
        else:
            members = [self._member(member) for member in element.get("members", ())]
            members += [("n", self._node(centre), "center")] if centre else []
            self._writer.add_relation(Relation(members=members, **fields))

    def _member(self, member: dict[str, Any]) -> tuple[str, int, str]:
        point = _centre(member)
        ref = self._node(point) if point else member["ref"]
        nodes = self._line(member)
        if nodes:
            ref = next(self._spare)
            self._writer.add_way(Way(id=ref, nodes=nodes))
        return _TYPES[member["type"]], ref, member.get("role", "").replace("\0", "")

    def _line(self, way: dict[str, Any]) -> list[int]:
        return [self._node(_centre(point or {})) for point in way.get("geometry", ())]

    def _node(self, location: tuple[float, float] | None) -> int:
        number = next(self._spare)
        self._writer.add_node(Node(id=number, location=location))
        return number


def _centre(element: dict[str, Any]) -> tuple[float, float] | None:
    box = element.get("bounds")
    if box:
        return middle_longitude([box["minlon"], box["maxlon"]]), (box["minlat"] + box["maxlat"]) / 2
    point = element.get("center", element)
    return (float(point["lon"]), float(point["lat"])) if "lat" in point else None
