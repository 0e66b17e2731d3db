"""A whole table with its cells as they are, from a file or a data frame, and back to either."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path
from typing import Any

import narwhals as nw
import pyarrow as pa
import pyarrow.parquet as pq

from kbexpand.records.errors import InputError
from kbexpand.sources.files import kind_of
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import AnyColumns, ColumnMap, Layout, MissingColumns, distinct_keys
from kbexpand.sources.inputs.grids import plain, reading
from kbexpand.sources.inputs.items import Header, Item, header_and_items

WRITTEN = (".csv", ".tsv", ".xlsx", ".parquet")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_576, 16_384, 32_767
"""The limits of a workbook's sheet."""


@dataclass(frozen=True)
class Table:
    """Headers as they are written, and rows that have a cell, or None, for each."""

    headers: list[str]
    rows: list[list[Any]]
    types: Sequence[pa.DataType] = ()
    """Those of its first columns, if they came from Parquet."""
    made: int = 0
    """The number of its last columns that hold what came from elsewhere."""

    def records(self) -> Iterator[dict[str, Any]]:
        """Yield each row by header, as JSON would hold it. A repeated header gets its number: `note 2`."""
        keys = distinct_keys(self.headers)
        for row in self.rows:
            yield {key: cells.unless_error(plain(cell)) for key, cell in zip(keys, row, strict=True) if key}

    def with_columns(self, columns: Mapping[str, Sequence[Any]]) -> "Table":
        """Return it with these columns after its others."""
        rows = [[*row, *more] for row, *more in zip(self.rows, *columns.values(), strict=True)]
        return Table([*self.headers, *columns], rows, self.types, self.made + len(columns))


def read_table(path: Path, layout: Layout | None = None, needs: Sequence[str] = ()) -> Table:
    """Read a table whose header has these columns. With none, it is the first row of several cells."""
    layout = layout or Layout()
    if needs:
        return _read(path, layout, AnyColumns(needs))
    try:
        return _read(path, layout, AnyColumns([], least=2))
    except MissingColumns:
        return _read(path, layout, AnyColumns([]))


def _read(path: Path, layout: Layout, columns: ColumnMap) -> Table:
    if kind_of(path) == ".parquet":
        with reading(path, "a Parquet file"), pq.ParquetFile(path) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            whole = file.read(names)
        rows = [list(row) for row in zip(*(column.to_pylist() for column in whole.columns), strict=True)]
        return _checked(Table(names, rows, whole.schema.types), columns, path)
    entries = list(header_and_items(path, layout, columns, has_texts=False))
    items = [entry for entry in entries if isinstance(entry, Item)]
    records = [item.read() for item in items]  # This finds each row's faults.
    if entries and isinstance(entries[0], Header):
        return _of_rows(entries[0], items)
    names = list(dict.fromkeys(key for record in records for key in record))
    return _checked(Table(names, [list(map(record.get, names)) for record in records]), columns, path)


def _of_rows(header: Header, items: Sequence[Item]) -> Table:
    """A column with neither a header nor a cell is a margin."""
    width = len(header.keys)
    rows = [[*item.content[:width], *[None] * (width - len(item.content))] for item in items]
    kept = [n for n, key in enumerate(header.keys) if key or any(cells.is_filled(row[n]) for row in rows)]
    headers = [cells.text(header.cells[n]) if header.keys[n] else "" for n in kept]
    return Table(headers, [[row[n] for n in kept] for row in rows])


def _checked(table: Table, columns: ColumnMap, place: object) -> Table:
    if columns.missing(distinct_keys(table.headers)):
        raise columns.complaint(place, distinct_keys(table.headers))
    return table


def is_frame(value: Any) -> bool:
    """Return whether this is a table of pandas, Polars, Arrow or the like, lazy or not."""
    return isinstance(nw.from_native(value, pass_through=True), nw.DataFrame | nw.LazyFrame)


def frame_table(frame: Any, name: str, needs: Sequence[str] = ()) -> Table:
    """Return the cells of a data frame. `name` is what errors call it."""
    try:
        wrapped = nw.from_native(frame, eager_only=True)
    except (TypeError, ValueError) as error:
        fault = f"{name}: give a pandas, Polars or Arrow table that is in memory and has distinct headers"
        raise InputError(f"{fault} ({error}).") from None
    columns = [
        [
            None if is_null else cell
            for cell, is_null in zip(series.to_list(), series.is_null().to_list(), strict=True)
        ]
        for series in wrapped.iter_columns()
    ]
    table = Table(list(map(str, wrapped.columns)), [list(row) for row in zip(*columns, strict=True)])
    return _checked(table, AnyColumns(needs), name) if needs else table


def frame_with_columns(frame: Any, columns: Mapping[str, Sequence[Any]]) -> Any:
    """Return a data frame of the same library, with these columns after its others."""
    wrapped = nw.from_native(frame, eager_only=True)
    more = pa.table({header: _typed(values) for header, values in columns.items()})
    return wrapped.with_columns(
        *nw.from_arrow(more, backend=wrapped.implementation).iter_columns()
    ).to_native()


def _typed(values: Sequence[Any], kind: pa.DataType | None = None) -> pa.Array:
    """A column of mixed values, or of none, becomes text."""
    try:
        array = pa.array(values, kind)
        if kind or not (pa.types.is_null(array.type) or pa.types.is_struct(array.type)):
            return array
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([None if value is None else _as_text(value) for value in values], pa.string())


def _as_text(cell: Any) -> str:
    value = cell if isinstance(cell, str) else plain(cell)
    if isinstance(value, list):
        return " | ".join(map(cells.text, value))
    return "" if value is None else value if isinstance(value, str) else cells.text(value)


def table_bytes(table: Table, kind: str) -> bytes:
    """Return the content of a file with this ending, which is one of `WRITTEN`."""
    file = io.BytesIO()
    if kind == ".parquet":
        types = [*table.types, *[None] * (len(table.headers) - len(table.types))]
        arrays = [_typed([row[n] for row in table.rows], type_) for n, type_ in enumerate(types)]
        pq.write_table(pa.table(arrays, distinct_keys(table.headers, str)), file)
    elif kind == ".xlsx":
        _workbook(table).save(file)
    else:
        file.write(_delimited(table, "\t" if kind == ".tsv" else ",").encode("utf-8-sig"))
    return file.getvalue()


def _delimited(table: Table, separator: str) -> str:
    """Every text is quoted: where the separator is a semicolon, one inside a bare text would start a cell."""
    first_made = len(table.headers) - table.made

    def written(column: int, cell: Any) -> Any:
        if type(plain(cell)) in (int, float):
            return plain(cell)
        text = _as_text(cell)
        is_kept = cells.is_only_figures(text) or (column < first_made and not cells.may_run(text))
        return text if is_kept else cells.guarded(text)

    output = io.StringIO()
    writer = csv.writer(output, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    for row in (table.headers, *table.rows):
        writer.writerow(written(column, cell) for column, cell in enumerate(row))
    return output.getvalue()


def _workbook(table: Table) -> Any:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    rows = [list(map(_in_workbook, row)) for row in (table.headers, *table.rows)]
    longest = max(len(cell) for row in rows for cell in row if isinstance(cell, str))
    if len(rows) > _MOST_ROWS or len(table.headers) > _MOST_COLUMNS or longest > _LONGEST_CELL:
        raise InputError(
            f"a workbook holds {_MOST_ROWS:,} rows, {_MOST_COLUMNS:,} columns and {_LONGEST_CELL:,} "
            "characters in a cell, and this table has more. Write CSV or Parquet."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Matches")
    for row in rows:
        written = [WriteOnlyCell(sheet, value) for value in row]
        for cell in written:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # Or a text that begins with = would be a formula.
        sheet.append(written)
    return book


def _in_workbook(cell: Any) -> Any:
    """A workbook has no time zones, lists or control characters, and rounds numbers of over 15 digits."""
    if isinstance(cell, datetime | time) and cell.tzinfo:
        return cell.isoformat()
    if hasattr(cell, "isoformat"):
        return cell
    value = cell if isinstance(cell, str) else plain(cell)
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
        return value
    return _CONTROL.sub(lambda control: f"_x{ord(control[0]):04X}_", _as_text(value)) or None
