"""Rows and entities in one form: their values by the names of their columns."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from kbexpand.linking.columns.kinds import Number, members
from kbexpand.store.view import RowAddress, View

Values = dict[str, Any]

ID = "id"
NAME = "name"
LOCATION = "location"
SAME_AS = "same_as"
WHOLE = ""
"""The name of a column that holds the name and the attributes as one text."""
_NO_WORDS = (ID, LOCATION, SAME_AS, "description")
_LATITUDE = ("lat", "latitude")
_LONGITUDE = ("lon", "lng", "long", "longitude")


def header_key(header: str) -> str:
    """Return one key for `Post code`, `post_code` and `postcode`."""
    return re.sub(r"[\s_-]", "", header).casefold()


def row_values(cells: Mapping[str, Any]) -> Values:
    """Return a row's cells, with its latitude and longitude as one `location`."""
    values = dict(cells)
    axes = [next((h for h in cells if header_key(h) in keys), None) for keys in (_LATITUDE, _LONGITUDE)]
    if None not in axes:
        lat, lon = (Number.read_cell(values.pop(str(header))) for header in axes)
        values[LOCATION] = _point(lat[0], lon[0]) if lat and lon else None
    return values


def entity_values(view: View, addresses: Sequence[RowAddress]) -> list[Values]:
    """Return the attributes of these entities, and those of their fields that a column can be paired with."""
    found = {}
    for number in {address.part for address in addresses}:
        rows = [address.row for address in addresses if address.part == number]
        facts = view.parts[number].shard.facts.select(["id", "name", "extras", "lat", "lon"]).take(rows)
        for row, fact in zip(rows, facts.to_pylist(), strict=True):
            extras = json.loads(fact["extras"] or "{}")
            attributes = {name.casefold(): value for name, value in extras.get("attributes", {}).items()}
            values = attributes | {ID: fact["id"], NAME: fact["name"]}
            values[WHOLE] = as_one_text(fact["name"], attributes)
            if extras.get("same_as"):
                values[SAME_AS] = extras["same_as"]
            if fact["lat"] is not None:
                values[LOCATION] = _point(fact["lat"], fact["lon"])
            found[RowAddress(number, row)] = values
    return [found[address] for address in addresses]


def as_one_text(name: str, values: Mapping[str, Any]) -> str:
    """Return a name followed by these values."""
    cells = (cell for header, cell in values.items() if header.casefold() not in _NO_WORDS)
    return " ".join([name, *(text for cell in cells for text in members(cell))])


def _point(lat: float, lon: float) -> str:
    return f"{lat:.6f}, {lon:.6f}"
