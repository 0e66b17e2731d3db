"""Results on stdout."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from kbexpand.records.errors import CONTROLS, harmless

if TYPE_CHECKING:
    from rich.console import Console

_EXAMPLES = 10


def write_data(content: bytes, stream: BinaryIO | None = None) -> None:
    """Write JSON or CSV, by default to stdout. On a terminal, control characters are spelt as JSON does."""
    stream = stream or sys.stdout.buffer
    if stream.isatty():
        content = CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", content.decode()).encode()
    stream.write(content)


def some_of(ids: Sequence[str], count: int | None = None) -> str:
    """Return the first few of these ids, which may themselves be only the first of so many."""
    more = (len(ids) if count is None else count) - len(ids[:_EXAMPLES])
    named = ", ".join(map(repr, ids[:_EXAMPLES]))
    return f"{named} and {more:,} more" if more > 0 else named


def console() -> "Console":
    """Return a console that never reads users' text as markup, and wraps lines only for a terminal."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 100_000)


def show(fields: Mapping[str, Any], as_json: bool = False, indent: str = "") -> None:
    """Print named values, one on each line, or as one JSON object."""
    if as_json:
        print(json.dumps(fields))
        return
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        if isinstance(value, Mapping):
            print(indent + harmless(name))
            show(value, indent=indent + "  ")
        else:
            print(f"{indent}{harmless(name):<{width}}  {_text(value)}")


def show_table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print a table, with its columns of numbers aligned to the right."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for head, *cells in zip(heads, *rows, strict=True):
        numeric = all(isinstance(cell, int | float | None) for cell in cells)
        table.add_column(harmless(head), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    print()
    console().print(table)


def _text(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else harmless(str(value))
