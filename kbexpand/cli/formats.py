"""Links and draft entities as JSON Lines and CSV, and the reading back of what `link` wrote."""

import csv
import io
import json
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from kbexpand.records.core import Document, Entity, Link, Mention
from kbexpand.records.errors import InputError
from kbexpand.records.linked import flat_link
from kbexpand.records.mention_types import field
from kbexpand.records.options import LinkOptions
from kbexpand.records.reasons import in_one_line, reasons_of
from kbexpand.sources.files import beginning, is_stream, read_records
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import column_key
from kbexpand.sources.inputs.entities import span_in

RESUMABLE = ("jsonl", "csv")
"""The formats that give each batch by itself, so that a run can stream and resume."""
_COLUMNS = ("document", "start", "end", "mention", "id", "name", "score", "lat", "lon")


class Copied(NamedTuple):
    """What CSV has after the links, because of the files that the documents come from."""

    has_pages: bool = False
    columns: tuple[tuple[str, str], ...] | None = None
    """If any file is a table, the field and the header of each of its other columns."""


@dataclass(frozen=True)
class LinkWriter:
    """Turns linked documents into one of the `RESUMABLE` formats."""

    form: str
    options: LinkOptions
    copied: Copied
    is_file: bool = False
    """A file gives each document its `kb_version`, and opens CSV with a byte-order mark for Excel."""

    def header(self) -> bytes:
        """Return what comes before the first document."""
        if self.form != "csv":
            return b""
        heads = link_heads(self.options)
        if self.is_file:
            heads.append("kb_version")
        if self.copied.has_pages:
            heads.append("page")
        taken = {"kb_version", *map(column_key, heads)}
        heads += [
            f"row_{head}" if column_key(head) in taken else head for _, head in self.copied.columns or ()
        ]
        return (BOM_UTF8 if self.is_file else b"") + csv_lines([heads])

    def lines(self, documents: Sequence[Document], kb_version: int | None = None) -> bytes:
        """Return the lines of these documents."""
        stamp = {"kb_version": kb_version} if self.is_file else {}
        if self.form == "csv":
            return csv_lines(row for document in documents for row in self._rows(document, stamp))
        stamped = (document.model_copy(update=stamp) for document in documents)
        return b"".join(document.model_dump_json(exclude_unset=True).encode() + b"\n" for document in stamped)

    def _rows(self, document: Document, stamp: dict[str, Any]) -> Iterator[list[Any]]:
        fields = {"text": document.text, **(document.model_extra or {})}
        copied = [fields.get(name) for name, _ in self.copied.columns or ()]
        rows = link_rows(document, self.options)
        pages = [field(mention, "page") for mention in document.mentions or ()]
        if not rows and self.copied.columns is not None:  # A table's row is kept even if it has no mention.
            rows = [[document.id, *[None] * (len(link_heads(self.options)) - 1)]]
            pages = [None]
        for row, page in zip(rows, pages, strict=True):
            yield [*row, *stamp.values(), *([page] if self.copied.has_pages else []), *copied]


def link_heads(options: LinkOptions) -> list[str]:
    """Return the headers of `link_rows`."""
    heads = [*_COLUMNS, *options.include]
    if options.top_k:
        heads.append("alternatives")
    if options.explain:
        heads.append("reasons")
    return heads


def link_rows(document: Document, options: LinkOptions) -> list[list[Any]]:
    """Return a row for each mention."""
    rows = []
    for mention in document.mentions or ():
        link = mention.link
        included = {**(link.attributes or {}), "same_as": link.same_as} if link else {}
        folded = {name.casefold(): value for name, value in included.items()}
        row = [document.id, *flat_link(document, mention).values()]
        row += [included.get(name, folded.get(name.casefold())) for name in options.include]
        if options.top_k:
            row.append(" | ".join(f"{other.id} {other.score:.2f}" for other in _alternatives(mention)))
        if options.explain:
            row.append(in_one_line(reasons_of(mention)))
        rows.append(row)
    return rows


def _alternatives(mention: Mention) -> list[Link]:
    listed = field(mention, "alternatives")
    others = [link for link in listed if isinstance(link, Link)] if isinstance(listed, list) else []
    return [other for other in others if not (mention.link and mention.link.id == other.id)]


def csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    """Return these rows as CSV, in which no cell can become a formula."""
    text = io.StringIO()
    # Every text is quoted: where the separator is a semicolon, one inside a bare text would start a cell.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_safe_cell, row) for row in rows)
    return text.getvalue().encode()


def _safe_cell(cell: Any) -> Any:
    if isinstance(cell, list):
        cell = " | ".join(map(str, cell))
    elif isinstance(cell, dict):
        cell = cells.text(cell)
    return cells.guarded(cell) if isinstance(cell, str) else cell


def drafts_as_csv(drafts: Sequence[Entity]) -> bytes:
    """Return CSV that `expand` reads back unchanged. A list that a plain cell would change is JSON."""
    rows = [["id", "name", "aliases", "description", "sentences", "counts"]]
    for draft in drafts:
        counts = json.dumps(draft.counts, ensure_ascii=False)
        rows.append([draft.id, draft.name, _aliases_cell(draft), "", _sentences_cell(draft), counts])
    return BOM_UTF8 + csv_lines(rows)


def _aliases_cell(draft: Entity) -> str:
    plain = " | ".join(draft.aliases)
    return plain if cells.members(plain) == draft.aliases else json.dumps(draft.aliases, ensure_ascii=False)


def _sentences_cell(draft: Entity) -> str:
    texts = [sentence.text for sentence in draft.sentences]
    plain = "\n".join(texts)
    names = [draft.name, *draft.aliases]
    has_same_spans = all(span_in(one.text, names) == (one.start, one.end) for one in draft.sentences)
    if has_same_spans and "\r" not in plain and cells.members(plain, "\n") == texts:
        return plain
    return json.dumps([sentence.model_dump() for sentence in draft.sentences], ensure_ascii=False)


class WrittenMention(NamedTuple):
    """A mention in an output, with the id and name of its link."""

    start: int
    end: int
    surface: str
    id: str | None
    name: str | None


class WrittenDocument(NamedTuple):
    """A document in an output. CSV gives no text, and may leave out a document that has no mention."""

    id: str | None
    text: str | None
    mentions: list[WrittenMention]
    lines: str = ""
    """Its rows as they are written, if it is from CSV."""


def is_csv(path: Path) -> bool:
    """Return whether an output of `link` is CSV."""
    return not is_stream(path) and beginning(path).lstrip(BOM_UTF8 + b'"').startswith(_COLUMNS[0].encode())


def read_output(path: Path) -> Iterator[WrittenDocument]:
    """Yield the documents in an output of `link`."""
    if is_csv(path):
        for document_id, group in groupby(_csv_rows(path), key=lambda row: row[0]):
            _, mentions, lines = zip(*group, strict=True)
            yield WrittenDocument(document_id, None, list(filter(None, mentions)), "".join(lines))
        return
    for place, document in read_records(Document, [path]):
        if document.mentions is None or any("link" not in m.model_fields_set for m in document.mentions):
            raise InputError(f"{place}: this document is not linked. Give the output of `kbexpand link`.")
        flat = [flat_link(document, mention) for mention in document.mentions]
        found = [WrittenMention(*(row[name] for name in _COLUMNS[1:6])) for row in flat]
        yield WrittenDocument(None if document.id is None else str(document.id), document.text, found)


def _csv_rows(path: Path) -> Iterator[tuple[str, WrittenMention | None, str]]:
    """Yield each row's document id, its mention, and its lines."""
    csv.field_size_limit(2**31 - 1)
    taken: list[str] = []

    def lines() -> Iterator[str]:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for line in file:
                taken.append(line)
                yield line

    reader = csv.reader(lines())
    try:
        if tuple(next(reader)[: len(_COLUMNS)]) != _COLUMNS:
            raise ValueError
        taken.clear()
        for row in filter(None, reader):
            document, start, end, surface, id_, name = map(cells.unguarded, row[:6])
            found = (
                WrittenMention(int(start), int(end), surface, id_ or None, name or None) if start else None
            )
            yield document, found, "".join(taken)
            taken.clear()
    except (ValueError, csv.Error):
        raise InputError(
            f"{path}, line {max(1, reader.line_num)}: is not as `kbexpand link` writes CSV. "
            "Give the file as it was written, not as a spreadsheet saved it."
        ) from None
