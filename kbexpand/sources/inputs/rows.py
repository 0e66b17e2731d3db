"""A table's row as a document: its name is the mention, and its other cells are compared and give context."""

from collections.abc import Mapping
from typing import Any

from kbexpand.records.core import Document, parse
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import column_key
from kbexpand.text.blanks import is_blank


def row_fields(name: Any, others: Mapping[str, Any], text: Any = "") -> dict[str, Any]:
    """Return the `text` and `mentions` of the row with this name. A blank name gives no mention."""
    surface = "" if is_blank(name) else cells.text(name)
    filled = {key: cell.strip() if isinstance(cell, str) else cell for key, cell in others.items()}
    filled = {key: cell for key, cell in filled.items() if not is_blank(cell)}
    lines = [f"{key}: {cells.text(cell)}" for key, cell in filled.items() if key != "id"]
    mention = {"start": 0, "end": len(surface), "cells": filled}
    return {
        "text": "\n".join(filter(None, [surface, cells.text(text), *lines])),
        "mentions": [mention] if surface else [],
    }


def row_document(row: Mapping[str, Any], on: str = "name", place: str = "the row") -> Document:
    """Return the document that is linked for this row, whose column `on` holds its name."""
    others = {column_key(header): cell for header, cell in row.items() if column_key(header)}
    name = others.pop(column_key(on), None)
    text = others.pop("text", None)
    return parse(Document, row_fields(name, others, text or ""), place)
