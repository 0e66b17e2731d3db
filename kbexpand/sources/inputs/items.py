"""A file as its items: JSON objects, rows of a table, or one text."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kbexpand.records.errors import InputError
from kbexpand.sources.files import (
    JSON_LINES,
    checked,
    is_stream,
    json_texts,
    kind_of,
    load_line,
    unchecked_lines,
)
from kbexpand.sources.inputs.columns import Columns, Layout, column_key
from kbexpand.sources.inputs.delimited import delimited_rows
from kbexpand.sources.inputs.grids import TITLE_ROWS, Row, parquet_rows, workbook

log = logging.getLogger(__name__)

_DELIMITED, _WORKBOOKS, _PARQUET = (".csv", ".tsv", ".tab"), (".xlsx", ".xlsm"), (".parquet",)
TABLES = _DELIMITED + _WORKBOOKS + _PARQUET
HTML = (".html", ".htm", ".xhtml")
TEXTS = (".txt", ".text", ".md", *HTML)
_UNREAD = (".xls", ".ods", ".numbers", ".doc", ".docx", ".odt", ".rtf", ".pdf", ".zip")
_JSON = re.compile(r'\s*\[?\s*\{\s*("|\}|$)')
_FORMULA_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"})


class Item(NamedTuple):
    kind: Literal["json", "row", "text"]
    place: str
    content: str | Sequence[Any]
    """As the file has it."""
    read: Callable[[], dict[str, Any]]
    """Its values, by key. This raises the faults that concern no other item."""


def read_items(path: Path, layout: Layout, columns: Columns, has_texts: bool) -> Iterator[Item]:
    """A file whose name tells nothing is JSON Lines if it begins so, and else a text or a table."""
    if (kind := kind_of(path)) in _UNREAD:
        wanted = ".txt, .html, " * has_texts + ".csv or .xlsx"
        raise InputError(f"{path}: {kind} files are not read. Save it as {wanted}.")
    if kind in _PARQUET:
        yield from _table(path, parquet_rows(path), columns, layout)
        return
    if kind in _WORKBOOKS:
        with workbook(path, partial(_is_header, columns)) as sheets:
            yield from _table(path, sheets[_sheet(path, sheets, layout, columns)](), columns, layout)
        return
    lines, first = unchecked_lines(path, layout.encoding), [""]
    while not first[-1].strip() and (line := next(lines, "")):
        first.append(line)
    lines = chain(first[1:], lines)
    if kind in JSON_LINES or (kind not in TABLES + HTML and _JSON.match(first[-1])):
        yield from _objects(path, lines, layout, columns)
    elif not has_texts or kind in TABLES or (layout.columns and kind not in HTML):
        checked(first[-1], f"{path}, line {len(first) - 1}", layout.encoding)
        rows = delimited_rows(path, lines, partial(_is_header, columns), columns)
        yield from _table(path, rows, columns, layout)
    elif (text := "".join(lines)) or not is_stream(path):  # An empty pipe holds no document.
        yield Item("text", str(path), text, lambda: {"text": checked(text, str(path), layout.encoding)})


def _objects(path: Path, lines: Iterator[str], layout: Layout, columns: Columns) -> Iterator[Item]:
    keys: dict[str, None] = {}

    def read(line: str, place: str) -> dict[str, Any]:
        values = load_line(checked(line, place, layout.encoding), place)
        keys.update(dict.fromkeys(map(column_key, values) if layout.columns else ()))
        return values

    for place, text in json_texts(path, lines, layout.encoding):
        yield Item("json", place, text, partial(read, text, place))
    if keys and columns.mistyped(keys):
        raise columns.complaint(path, keys)


def _is_header(columns: Columns, cells: Sequence[Any]) -> bool:
    return not columns.missing(list(map(column_key, cells)))


def _sheet(
    path: Path, sheets: dict[str, Callable[[], Iterator[Row]]], layout: Layout, columns: Columns
) -> str:
    if layout.sheet is not None:
        found = [name for name in sheets if column_key(name) == column_key(layout.sheet)]
    else:
        tops = {name: islice(rows(), TITLE_ROWS) for name, rows in sheets.items()}
        found = [name for name, top in tops.items() if any(_is_header(columns, row) for _, row in top)]
        found = found or list(sheets)[:1]
    if len(found) != 1:
        fault = "several sheets have the header" if found else f"no sheet is named {layout.sheet!r}"
        raise InputError(
            f"{path}: {fault}. Give --sheet with one of {', '.join(map(repr, found or sheets))}."
        )
    return found[0]


def _is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def _table(path: Path, rows: Iterator[Row], columns: Columns, layout: Layout) -> Iterator[Item]:
    widest: list[str] = []
    for place, cells in islice(rows, TITLE_ROWS):
        keys = [checked(column_key(cell), place, layout.encoding) for cell in cells]
        if not columns.missing(keys):
            break
        widest = max(widest, list(filter(None, keys)), key=len)
    else:
        raise columns.complaint(path, widest)
    for key in (key for key, count in Counter(keys).items() if key and count > 1):
        raise InputError(f"{place}: two columns are headed {key!r}. Rename one.")
    while not keys[-1]:
        keys.pop()
    unheaded = [index for index, key in enumerate(keys) if not key]
    with_errors: set[str] = set()

    def read(cells: Sequence[Any], place: str) -> dict[str, Any]:
        if extra := next(filter(_is_filled, cells[len(keys) :]), None):
            raise InputError(
                f"{place}: {str(extra)[:40]!r} lies beyond the last header. Give its column a header, "
                "or put quotation marks around any cell that holds the separator."
            )
        for cell in cells:
            checked(cell if isinstance(cell, str) else "", place, layout.encoding)
        values = {key: cell for key, cell in zip(keys, cells, strict=False) if key and _is_filled(cell)}
        for key in [key for key, cell in values.items() if isinstance(cell, str) and cell in _FORMULA_ERRORS]:
            fault = f"{place}: {key}: holds the formula error {values.pop(key)}"
            if columns.is_required(key):
                raise InputError(f"{fault}. Correct the formula.")
            if key not in with_errors:
                with_errors.add(key)
                log.warning("%s. Such cells are read as empty.", fault)
        return values

    header = [cell for cell in cells if _is_filled(cell)]
    for place, cells in rows:
        if [cell for cell in cells if _is_filled(cell)] in ([], header):  # Joined files repeat the header.
            continue
        for index in [index for index in unheaded if index < len(cells) and _is_filled(cells[index])]:
            log.warning("%s: column %d has no header, and is left out.", path, index + 1)
            unheaded.remove(index)
        yield Item("row", place, cells, partial(read, cells, place))
