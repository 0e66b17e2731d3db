"""The rows of cells in workbooks and Parquet files."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_jsonable_python

from kbexpand.records.errors import InputError

Row = tuple[str, Sequence[Any]]
"""Its place, and its cells."""
IsHeader = Callable[[Sequence[Any]], bool]

TITLE_ROWS = 50
"""The header is one of this many first rows."""
_ESCAPED_CONTROL = re.compile("_x(00[01][0-9A-Fa-f])_")
_MERGED = re.compile(rb"""[<:]mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


@contextmanager
def workbook(path: Path, is_header: IsHeader) -> Iterator[dict[str, Callable[[], Iterator[Row]]]]:
    """Give each visible sheet's rows, by its name. A formula gives the value that was saved with it."""
    import openpyxl

    def rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # Some programs save wrong ones.
        with reading(path, "an .xlsx workbook"):
            values = (list(map(_shown, cells)) for cells in sheet.iter_rows())
            for number, cells in enumerate(_filled_down(values, _merged(sheet), is_header), 1):
                yield f"{path}, sheet {sheet.title!r}, row {number}", cells

    warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions that it skips.
    with path.open("rb") as file:
        with reading(path, "an .xlsx workbook"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            yield {sheet.title: partial(rows, sheet) for sheet in visible}


def _shown(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return re.sub("\r\n?", "\n", _ESCAPED_CONTROL.sub(lambda code: chr(int(code[1], 16)), value))
    padded = type(value) in (int, float) and value % 1 == 0 and re.fullmatch("00+", cell.number_format or "")
    return str(int(value)).zfill(len(cell.number_format)) if padded else value


@contextmanager
def other_workbook(path: Path, is_header: IsHeader) -> Iterator[dict[str, Callable[[], Iterator[Row]]]]:
    """Give the sheets of .xls or .ods. This library cannot tell displayed zeros, so it reads no .xlsx."""
    from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

    tells_merged = path.suffix.lower() == ".xls"

    def rows(name: str) -> Iterator[Row]:
        with reading(path, "a workbook"):
            sheet = book.get_sheet_by_name(name, load_merged_cells=tells_merged)
            grid = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        merged: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for (top, left), (bottom, _) in (sheet.merged_cell_ranges or ()) if tells_merged else ():
            merged[top + 1][left] = bottom + 1
        values = ([cell.value if isinstance(cell, CellError) else cell for cell in cells] for cells in grid)
        for number, cells in enumerate(_filled_down(values, merged, is_header), 1):
            yield f"{path}, sheet {name!r}, row {number}", cells

    with path.open("rb") as file, reading(path, "a workbook"):
        book = CalamineWorkbook.from_filelike(file)
    with book:
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        yield {name: partial(rows, name) for name in visible}


def _merged(sheet: Any) -> dict[int, dict[int, int]]:
    """The last row of each merged cell, by its first row and the index of its first column."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:  # openpyxl lists them only when it holds the whole workbook.
        ranges = _MERGED.findall(source.read())
    merged: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for left, top, _, bottom in (range_boundaries(cells.decode()) for cells in ranges):
        merged[top][left - 1] = bottom
    return merged


def _filled_down(
    rows: Iterator[list[Any]], merged: dict[int, dict[int, int]], is_header: IsHeader
) -> Iterator[list[Any]]:
    """Below the header, a merged cell gives its value to each of its rows that holds anything else."""
    reaching: dict[int, tuple[int, Any]] = {}
    below_header = False
    for number, cells in enumerate(rows, 1):
        if below_header and any(cell is not None for cell in cells):
            starting = merged.get(number, {}).items()
            reaching |= {index: (last, cells[index]) for index, last in starting if index < len(cells)}
            for index, (last, value) in reaching.items():
                if number <= last:
                    cells += [None] * (index + 1 - len(cells))
                    cells[index] = value
        below_header = below_header or is_header(cells)
        yield cells


def parquet_rows(path: Path) -> Iterator[Row]:
    """Yield the names of a Parquet file's columns, and then its rows."""
    with reading(path, "a Parquet file"), pq.ParquetFile(path) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        yield str(path), names
        batches: Iterable[pa.RecordBatch] = file.iter_batches(1000, columns=names)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
        for number, row in enumerate(rows, 1):
            yield f"{path}, row {number}", [row[name] for name in names]


def plain(value: Any) -> Any:
    """Return a cell as JSON holds it. Typed columns turn whole numbers into floats, and gaps into nulls."""
    if value is None or isinstance(value, str):
        return value
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers, as pandas holds them.
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(member) for key, member in value.items() if member is not None}
    if isinstance(value, list):
        return [plain(member) for member in value if member is not None]
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    with suppress(ValueError):
        return to_jsonable_python(value, fallback=str)
    return None  # Bytes that are no text, such as an image.


@contextmanager
def reading(path: Path, kind: str, advice: str = "Save it again, or as CSV.") -> Iterator[None]:
    """Turn any failure of a library in the block into an error that names the file and the fix."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each layer of these formats has errors of its own.
        raise InputError(f"{path} cannot be read as {kind} ({error}). {advice}") from None
