"""Entities from tables and JSON Lines. Columns that give no field become attributes."""

import logging
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

from kbexpand.records.core import Entity, parse
from kbexpand.records.errors import InputError
from kbexpand.sources.files import JSON_LINES, kind_of, record_files
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import Columns, Layout, column_key
from kbexpand.sources.inputs.items import TABLES, Item, read_items

log = logging.getLogger(__name__)

_HEADERS = {
    "id": ["id"],
    "name": ["name"],
    "aliases": ["aliases", "alias"],
    "description": ["description"],
    "sentences": ["sentences", "sentence"],
    "popularity": ["popularity"],
    "lat": ["lat", "latitude"],
    "lon": ["lon", "longitude", "lng"],
    "same_as": ["same_as", "sameas"],
    "members": [],
}
_LISTS = ("aliases", "same_as", "members", "sentences")
_STRUCTURED = {"location": dict, "attributes": dict, "counts": dict, "members": list}
"""A catalogue may mean something else by these headers. They give the field only in the form that it has."""
_FIELDS = frozenset(Entity.model_fields)


def read_entities(paths: Iterable[Path], layout: Layout | None = None) -> Iterator[tuple[str, Entity]]:
    """Each entity of these files and folders, after its place."""
    layout = layout or Layout()
    columns = Columns(_HEADERS, ("id", "name"), layout.columns, (*_LISTS, "description"))
    for path in record_files(paths, (JSON_LINES, TABLES)):
        reader = _Reader(columns, is_sheet=kind_of(path) != ".parquet")
        for item in read_items(path, layout, columns, has_texts=False):
            values = item.read()
            if item.kind == "row" or layout.columns or not values.keys() <= _FIELDS:
                values = reader.record(values, item)
            yield item.place, parse(Entity, values, item.place)
        if reader.attributes:
            log.info("%s: kept as attributes: %s", path, ", ".join(list(reader.attributes)[:30]))


class _Reader:
    def __init__(self, columns: Columns, is_sheet: bool) -> None:
        self._columns, self._warned = columns, False
        self._is_sheet = is_sheet
        self.attributes: dict[str, None] = {}

    def record(self, values: dict[str, Any], item: Item) -> dict[str, Any]:
        row = {column_key(key): cell for key, cell in values.items() if cell is not None}
        fields, others = self._columns.split(row, item.place)
        if self._is_sheet and item.kind == "row":
            fields |= {field: cells.unguarded(fields[field]) for field in ("id", "name") if field in fields}
            fields |= {
                field: list(map(cells.unguarded, fields[field])) for field in _LISTS if field in fields
            }
        record: dict[str, Any] = {}
        for field, kind in _STRUCTURED.items():
            if isinstance(whole := cells.structured(others.get(field)), kind):
                record[field] = whole
                del others[field]
        record |= {field: cells.text(fields[field]) for field in ("id", "name") if field in fields}
        record["description"] = " ".join(map(cells.text, fields.get("description", ())))
        for field in _LISTS:
            separators = "\n" if field == "sentences" else "\n|;"
            if listed := [m for cell in fields.get(field, ()) for m in cells.members(cell, separators)]:
                record[field] = listed
        self._warn_of_commas(fields.get("aliases", ()), item.place)
        record["sentences"] = [_sentence(one, record, item.place) for one in record.get("sentences", ())]
        numbers = {f: _number(f, fields[f], item.place) for f in ("popularity", "lat", "lon") if f in fields}
        record["popularity"] = numbers.pop("popularity", None)
        known = {axis: degrees for axis, degrees in numbers.items() if degrees is not None}
        record["location"] = known or record.get("location")
        record["attributes"] = self._attributes(others, item) | record.get("attributes", {})
        return record

    def _attributes(self, others: dict[str, Any], item: Item) -> dict[str, Any]:
        for key in others if item.kind == "json" and not self._columns.given else ():
            if field := _misspelt(key):
                advice = f"Rename it {field}, or move it into attributes."
                raise InputError(f"{item.place}: {key}: is not a known field. {advice}")
        self.attributes |= dict.fromkeys(others)
        attributes = {key: cell.strip() if isinstance(cell, str) else cell for key, cell in others.items()}
        if re.fullmatch(r"[0-9]{1,12}", str(attributes.get("population"))):  # It stands in for popularity.
            attributes["population"] = int(attributes["population"])
        return attributes

    def _warn_of_commas(self, given: Iterable[Any], place: str) -> None:
        for cell in given:
            if (
                not self._warned
                and isinstance(cell, str)
                and "," in cell
                and cells.members(cell) == [cell.strip()]
            ):
                self._warned = True
                log.warning("%s: %r is read as one alias. To give several, put | between them.", place, cell)


@lru_cache(1000)
def _misspelt(key: str) -> str | None:
    return None if key in _FIELDS else next(iter(get_close_matches(key, _FIELDS, 1, 0.86)), None)


def _number(field: str, cell: Any, place: str) -> Any:
    try:
        return cells.number(cell, small=field != "popularity")
    except ValueError as error:
        advice = f"or keep the column as an attribute with --column {field}="
        raise InputError(f"{place}: {field}: {error}, {advice}") from None


def span_in(sentence: str, names: Iterable[str]) -> tuple[int, int] | None:
    """Where a sentence has the longest of these names that it holds."""
    for name in sorted(names, key=len, reverse=True):
        found = re.search(rf"(?<![a-z]){re.escape(name)}", sentence, re.IGNORECASE)
        if found:
            return found.span()
    return None


def _sentence(sentence: Any, record: dict[str, Any], place: str) -> Any:
    """A plain sentence gets the span of the longest of the entity's names that it holds."""
    if not isinstance(sentence, str):
        return sentence
    found = span_in(sentence, map(str, filter(None, [record.get("name"), *record.get("aliases", ())])))
    if found:
        return {"text": sentence, "start": found[0], "end": found[1]}
    raise InputError(
        f"{place}: the sentence {sentence[:60]!r} holds neither the name nor an alias. "
        "Add the alias that it uses, or remove it."
    )
