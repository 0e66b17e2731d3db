"""Entities from tables and JSON Lines. Columns that give no field become attributes."""

import logging
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from kbexpand.records.core import Entity, parse
from kbexpand.records.errors import InputError
from kbexpand.sources.files import JSON_LINES, kind_of, record_files
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import ColumnMap, Layout, MissingColumns, distinct_keys
from kbexpand.sources.inputs.items import TABLES, Header, Item, header_and_items, table_items
from kbexpand.sources.inputs.synonyms import with_synonyms_joined
from kbexpand.sources.inputs.tables import Table
from kbexpand.text.blanks import is_blank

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
_TOTAL = re.compile(r"\b(sub)?totals?\b|\bsum(me)?\b|\bgesamt|合計", re.IGNORECASE)


def read_entities(paths: Iterable[Path], layout: Layout | None = None) -> Iterator[tuple[str, Entity]]:
    """Yield each entity of these files and folders, after its place."""
    layout = layout or Layout()
    columns = _columns(layout)
    for path in record_files(paths, JSON_LINES + TABLES):
        reader = _Reader(columns, layout, is_sheet=kind_of(path) != ".parquet")
        entities = reader.entities(header_and_items(path, layout, columns, has_texts=False))
        yield from with_synonyms_joined(entities) if layout.join_synonyms else entities
        if reader.attributes and not layout.is_loose:
            log.info("%s: kept as attributes: %s", path, ", ".join(list(reader.attributes)[:30]))


def table_entities(table: Table, name: str, layout: Layout | None = None) -> Iterator[tuple[str, Entity]]:
    """Yield each entity of a table in memory, after its place. `name` is what errors call the table."""
    layout = layout or Layout()
    columns = _columns(layout)
    rows = [(name, table.headers), *((f"{name}[{number}]", row) for number, row in enumerate(table.rows))]
    missing = columns.missing(distinct_keys(table.headers))
    if missing:
        wanted = " or ".join(map(repr, missing))
        raise MissingColumns(f"{name}: no column is headed {wanted}. Rename one of {table.headers[:30]}.")
    return _Reader(columns, layout, is_sheet=False).entities(table_items(name, iter(rows), columns, layout))


def _columns(layout: Layout) -> ColumnMap:
    required = ("name",) if layout.is_loose else ("id", "name")
    return ColumnMap(_HEADERS, required, layout.columns, (*_LISTS, "description"))


class _Reader:
    def __init__(self, columns: ColumnMap, layout: Layout, is_sheet: bool) -> None:
        self._columns = columns
        self._layout = layout
        self._warned = False
        self._is_sheet = is_sheet
        self.attributes: dict[str, None] = {}

    def entities(self, entries: Iterable[Header | Item]) -> Iterator[tuple[str, Entity]]:
        has_ids = not self._layout.is_loose
        number = 0
        nameless = []
        for item in entries:
            if isinstance(item, Header):
                has_ids = has_ids or any("id" in self._columns.fields_of(key) for key in item.keys)
                continue
            number += 1
            values = item.read()
            if self._layout.is_loose and is_blank(self._cell("name", values)):
                nameless.append(item.place)
                continue
            if item.kind == "row" and self._is_skipped(values, item.place, number):
                continue
            if item.kind == "row" or self._layout.columns or not _is_record(values):
                values = self._record(values, item)
            yield item.place, parse(Entity, values if has_ids else {"id": number} | values, item.place)
        if nameless:
            log.warning("Left out %d rows that have no name, such as %s.", len(nameless), nameless[0])

    def _cell(self, field: str, values: dict[str, Any]) -> Any:
        row = self._columns.keyed(values)
        return next((cell for key, cell in row.items() if field in self._columns.fields_of(key)), None)

    def _is_skipped(self, values: dict[str, Any], place: str, number: int) -> bool:
        """Whether a row is no entity, and the user has said so. Raises InputError if they have not."""
        given = (key for key in self._columns.keyed(values) if self._columns.is_required(key))
        fields = {field for key in given for field in self._columns.fields_of(key)}
        lacking = [field for field in ("id", "name") if field not in fields and not self._layout.is_loose]
        if not lacking and not self._layout.skip:
            return False
        texts = list(map(cells.text, values.values())) or [""]
        if any(texts[0] == skip or (lacking and texts[0].startswith(skip)) for skip in self._layout.skip):
            return True
        if lacking:
            raise InputError(f"{place}: {lacking[0]}: is missing. {_advice_on_row(texts, number)}")
        return False

    def _record(self, values: dict[str, Any], item: Item) -> dict[str, Any]:
        row = {key: cell for key, cell in self._columns.keyed(values).items() if cell is not None}
        fields, others = self._columns.split(row, item.place)
        if self._is_sheet and item.kind == "row":
            fields = {field: _unguarded(field, cell) for field, cell in fields.items()}
        record = _take_structured(others)
        record |= {field: cells.text(fields[field]) for field in ("id", "name") if field in fields}
        record["description"] = _description(fields.get("description", ()))
        record |= self._lists(fields, item.place)
        record["sentences"] = [_sentence(one, record, item.place) for one in record.get("sentences", ())]
        record["popularity"] = _number("popularity", fields.get("popularity"), item.place)
        record["location"] = _location(fields, item.place) or record.get("location")
        record["attributes"] = self._attributes(others, item) | record.get("attributes", {})
        return record

    def _lists(self, fields: dict[str, Any], place: str) -> dict[str, list[Any]]:
        if not self._layout.list_separator:
            self._warn_of_commas(fields.get("aliases", ()), place)
        lists = {}
        for field in _LISTS:
            separators = "\n" if field == "sentences" else self._layout.list_separator or "\n|;"
            listed = [member for cell in fields.get(field, ()) for member in cells.members(cell, separators)]
            if listed:
                lists[field] = listed
        return lists

    def _attributes(self, others: dict[str, Any], item: Item) -> dict[str, Any]:
        if item.kind == "json" and not self._columns.given and not self._layout.is_loose:
            _refuse_misspelt_fields(others, item.place)
        self.attributes |= dict.fromkeys(others)
        attributes = {key: cell.strip() if isinstance(cell, str) else cell for key, cell in others.items()}
        if re.fullmatch(r"[0-9]{1,12}", str(attributes.get("population"))):  # It stands in for popularity.
            attributes["population"] = int(attributes["population"])
        return attributes

    def _warn_of_commas(self, given: Iterable[Any], place: str) -> None:
        for cell in given:
            has_comma = isinstance(cell, str) and "," in cell
            if has_comma and not self._warned and cells.members(cell) == [cell.strip()]:
                self._warned = True
                advice = "To give several, put | between them, or add --list-separator ,"
                log.warning("%s: %r is read as one alias. %s", place, cell, advice)


def _unguarded(field: str, cell: Any) -> Any:
    if field in _LISTS:
        return list(map(cells.unguarded, cell))
    return cells.unguarded(cell) if field in ("id", "name") else cell


def _take_structured(others: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the cells that hold a whole field as JSON."""
    taken: dict[str, Any] = {}
    for field, kind in _STRUCTURED.items():
        whole = cells.structured(others.get(field))
        if isinstance(whole, kind):
            taken[field] = whole
            del others[field]
    return taken


def _description(given: Iterable[Any]) -> str:
    parts = chain.from_iterable(cell if isinstance(cell, list) else [cell] for cell in given)
    return " ".join(map(cells.text, parts))


def _location(fields: dict[str, Any], place: str) -> dict[str, float]:
    degrees = {axis: _number(axis, fields.get(axis), place) for axis in ("lat", "lon")}
    return {axis: value for axis, value in degrees.items() if value is not None}


def _refuse_misspelt_fields(keys: Iterable[str], place: str) -> None:
    for key in keys:
        field = _misspelt(key)
        if field:
            raise InputError(
                f"{place}: {key}: is not a known field. Rename it {field}, or move it into attributes."
            )


def _is_record(values: dict[str, Any]) -> bool:
    """Whether a JSON object is written as a record is, so that its keys are not read as columns."""
    is_nested = any(isinstance(values.get(field), dict | list) for field in ("id", "name", "description"))
    return values.keys() <= _FIELDS and not is_nested and not isinstance(values.get("aliases"), dict)


def _advice_on_row(texts: Sequence[str], number: int) -> str:
    """For a row with these cells that lacks an id or a name."""
    if _TOTAL.search(texts[0]):
        kind = "a row of totals"
    elif len(texts) == 1 and " " in texts[0]:
        kind = "a note or a footer"
    elif number == 1 and all(len(text) < 12 and not text[:1].isdecimal() for text in texts):
        kind = "a row of units"
    else:
        kind = "an entity that is not filled in"
    beginning = re.split(r"(?<=[^\W\d]{3})[\s:]+\d", texts[0][:40])[0]  # A date or a count changes daily.
    return (
        f"The row, {' | '.join(texts)[:80]!r}, looks like {kind}. "
        f"Complete it, or leave it out with --skip {shlex.quote(beginning)}"
    )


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
    """Return where a sentence has the longest of these names that it holds."""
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
