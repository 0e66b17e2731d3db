"""The outside data as plain objects, which are far quicker to read than validated records."""

import json
from collections.abc import Iterator
from pathlib import Path

from kbexpand.sources.files import read_lines


def records(*paths: Path) -> Iterator[dict]:
    """Yield the objects of these JSON Lines files."""
    return (json.loads(line) for path in paths for _, line in read_lines(path))


def cut(document: dict, start: int, end: int) -> dict:
    """Return a part of a document, with the mentions inside it."""
    inside = [m for m in document["mentions"] if start <= m["start"] and m["end"] <= end]
    mentions = [m | {"start": m["start"] - start, "end": m["end"] - start} for m in inside]
    return {"id": document.get("id"), "text": document["text"][start:end], "mentions": mentions}
