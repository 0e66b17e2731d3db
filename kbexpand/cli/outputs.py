"""Reading back what `link` wrote, as JSON Lines or as CSV."""

import csv
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from kbexpand.cli.formats import COLUMNS
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.sources.files import beginning, is_stream, read_records
from kbexpand.sources.inputs.cells import unguarded


class Found(NamedTuple):
    """A mention, and the id and name of its link."""

    start: int
    end: int
    surface: str
    id: str | None
    name: str | None


class Written(NamedTuple):
    """A document. Of CSV no text is read, and it may leave out one that has no mention."""

    id: str | None
    text: str | None
    mentions: list[Found]
    lines: str = ""
    """Of CSV, its rows as they are written."""


def is_csv(path: Path) -> bool:
    return not is_stream(path) and beginning(path).lstrip(b'\xef\xbb\xbf"').startswith(COLUMNS[0].encode())


def read_output(path: Path) -> Iterator[Written]:
    if is_csv(path):
        return _read_csv(path)
    return (_written(place, document) for place, document in read_records(Document, [path]))


def _written(place: str, document: Document) -> Written:
    mentions, text = document.mentions, document.text
    if mentions is None or any("link" not in mention.model_fields_set for mention in mentions):
        raise InputError(f"{place}: this document is not linked. Give the output of `kbexpand link`.")
    found = [
        Found(m.start, m.end, text[m.start : m.end], *((m.link.id, m.link.name) if m.link else (None, None)))
        for m in mentions
    ]
    return Written(None if document.id is None else str(document.id), text, found)


def _read_csv(path: Path) -> Iterator[Written]:
    for id_, group in groupby(_csv_rows(path), key=lambda row: row[0]):
        _, mentions, lines = zip(*group, strict=True)
        yield Written(id_, None, list(filter(None, mentions)), "".join(lines))


def _csv_rows(path: Path) -> Iterator[tuple[str, Found | None, str]]:
    csv.field_size_limit(2**31 - 1)
    taken: list[str] = []

    def lines() -> Iterator[str]:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for line in file:
                taken.append(line)
                yield line

    reader = csv.reader(lines())
    try:
        if tuple(next(reader)[: len(COLUMNS)]) != COLUMNS:
            raise ValueError
        taken.clear()
        for row in filter(None, reader):
            document, start, end, surface, id_, name = map(unguarded, row[:6])
            found = Found(int(start), int(end), surface, id_ or None, name or None) if start else None
            yield document, found, "".join(taken)
            taken.clear()
    except (ValueError, csv.Error):
        raise InputError(
            f"{path}, line {max(1, reader.line_num)}: is not as `kbexpand link` writes CSV. "
            "Give the file as it was written, not as a spreadsheet saved it."
        ) from None
