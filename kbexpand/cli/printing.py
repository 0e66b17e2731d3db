"""Results on stdout."""

import json
from collections.abc import Mapping, Sequence
from typing import Any


def show(fields: Mapping[str, Any], as_json: bool = False, indent: str = "") -> None:
    if as_json:
        print(json.dumps(fields))
        return
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        if isinstance(value, Mapping):
            print(indent + name)
            show(value, indent=indent + "  ")
        else:
            print(f"{indent}{name:<{width}}  {_text(value)}")


def show_table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    cells = [[_text(value) for value in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print()
    for first, *rest in cells:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def _text(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
