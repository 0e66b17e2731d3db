"""Results on stdout."""

import json
from collections.abc import Mapping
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


def _text(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
