"""The rows of cells in CSV and its relatives."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from kbexpand.records.errors import InputError
from kbexpand.sources.inputs.columns import ColumnMap, Layout, column_key
from kbexpand.sources.inputs.grids import TITLE_ROWS, IsHeader, Row

log = logging.getLogger(__name__)

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_LONGEST_PREAMBLE = 1000
"""Lines, of which all but `TITLE_ROWS` are comments."""


class _Header(NamedTuple):
    line: int
    """The number of lines above it."""
    cells: list[str]
    separator: str
    is_comment: bool = False
    is_given: bool = False
    """Whether it comes from the user, and is no line of the file."""


def delimited_rows(
    path: Path, lines: Iterator[str], is_header: IsHeader, columns: ColumnMap, layout: Layout
) -> Iterator[Row]:
    """Yield the header and the rows below it. With no header, yield the first rows for the message."""
    csv.field_size_limit(2**31 - 1)
    top = _top(lines)
    separators = layout.separator or _SEPARATORS
    if layout.headers:
        yield f"{path}, --headers", layout.headers
        yield from _Body(path, _given_header(top, separators, layout.headers), columns).rows(
            chain(top, lines)
        )
        return
    header = _header(top, is_header, separators)
    if header is None:
        grids = (list(_split(top, separator)) for separator in separators)
        widest = max(grids, key=lambda rows: max(map(len, rows[:3]), default=0))
        yield from ((f"{path}, line {number}", cells) for number, cells in enumerate(widest, 1))
        return
    if header.is_comment:
        top[header.line] = top[header.line].lstrip("# ")
    body = _Body(path, header, columns)
    yield from body.rows(chain(top[header.line :], lines))


def _split(lines: Sequence[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _top(lines: Iterator[str]) -> list[str]:
    top = []
    others = 0
    for line in lines:
        top.append(line)
        others = others + (not line.startswith("#"))
        if others == TITLE_ROWS or len(top) == _LONGEST_PREAMBLE:
            break
    return top


def _given_header(top: list[str], separators: str, headers: Sequence[str]) -> _Header:
    """The separator is the one that gives most rows a cell for each header or, failing that, more."""

    def fit(separator: str) -> tuple[int, int]:
        widths = list(map(len, _split(top, separator)))
        return widths.count(len(headers)), sum(width > len(headers) for width in widths)

    separator = max(separators, key=fit) if len(headers) > 1 else _NO_SEPARATOR
    return _Header(0, list(headers), separator, is_given=True)


def _header(top: list[str], is_header: IsHeader, separators: str) -> _Header | None:
    """The separator is the one that makes a header of the most cells. Only a lone header may be a comment."""
    found = []
    for separator in separators:
        line = 0
        reader = _split(top, separator)
        for cells in reader:
            if is_header(cells):
                found.append(_Header(line, cells, separator))
                break
            line = reader.line_num
    found = found or [
        _Header(line, cells, separator, is_comment=True)
        for line, text in enumerate(top)
        for separator in separators
        if text.startswith("#") and is_header(cells := next(_split([text.lstrip("# ")], separator), []))
    ]
    header = max(found, key=lambda header: len(header.cells), default=None)
    # A spreadsheet quotes only its own separator, which a single column leaves unknown.
    return header._replace(separator=_NO_SEPARATOR) if header and len(header.cells) == 1 else header


class _Body:
    def __init__(self, path: Path, header: _Header, columns: ColumnMap) -> None:
        self._path = path
        self._header = header
        first = column_key(header.cells[0])
        self._has_comments = "text" not in columns.fields_of(first)  # A document may well begin with a #.
        self._first_suffices = columns.suffices(first)
        self._first_line: int | None = None
        """That of the row which is being read. A row may have several."""
        self._has_end = True
        self._warned = False

    def rows(self, lines: Iterator[str]) -> Iterator[Row]:
        separator = self._header.separator
        width = len(self._header.cells)
        reader = csv.reader(self._uncommented(lines), delimiter=separator, skipinitialspace=True, strict=True)
        full = short = 0
        try:
            for cells in reader:
                place = f"{self._path}, line {self._first_line}"
                self._first_line = None
                if len(cells) >= width:
                    full += 1
                elif "".join(cells).strip():
                    if full > 1 and not short and not self._has_end:  # The header is one of the full ones.
                        raise InputError(
                            f"{place}: the file seems to be cut off, since its last row has {len(cells)} of "
                            f"{width} cells and no line end. Get a whole copy, or else end the line."
                        )
                    short += 1
                yield place, [re.sub("\r\n?", "\n", cell) for cell in cells]
        except csv.Error:
            raise InputError(
                f"{self._path}, line {self._first_line}: a cell begins with a quotation mark and does not "
                "end with one. Unless the file is cut off, put the whole cell in quotation marks, and write "
                'each one inside it twice: "a ""b"" c".'
            ) from None

    def _uncommented(self, lines: Iterator[str]) -> Iterator[str]:
        first = self._header.line + 1
        for number, line in enumerate(lines, first):
            if self._first_line is None:
                may_be_comment = self._has_comments and (number > first or self._header.is_given)
                if may_be_comment and line.startswith("#") and self._skips(line, number):
                    continue
                self._first_line = number
            self._has_end = line.endswith(("\n", "\r"))
            yield line

    def _skips(self, line: str, number: int) -> bool:
        """Whether it is a comment. `# by hand` is one, and `#12,Bolt` and `#Bike day,Race` are rows."""
        separator = self._header.separator
        first, *others = next(_split([line], separator))
        could_be_record = bool("".join(others).strip() or (self._first_suffices and first.strip("# ")))
        is_marked = bool(re.match(r"#+\s", first))
        if not could_be_record and (is_marked or not first.strip("#")):
            return True
        if is_marked or not could_be_record:
            self._warn(number)
            return True
        is_short = len(others) + 1 < len(self._header.cells)
        if is_short and re.match(r"#+[^\W\d].*\s", first) and f"{separator} " in line:
            raise InputError(
                f"{self._path}, line {number}: this may be a comment or a short row. Put a space after the # "
                "of a comment, or quotation marks around the first cell of a row."
            )
        return False

    def _warn(self, number: int) -> None:
        if not self._warned:
            self._warned = True
            advice = "If it or a later such line is a row, put quotation marks around its first cell."
            log.warning("%s, line %d is left out as a comment. %s", self._path, number, advice)
