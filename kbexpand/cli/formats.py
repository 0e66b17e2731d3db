"""Linked documents and draft entities, for programs and for spreadsheets."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from kbexpand.records.core import Document, Entity, Link, Mention
from kbexpand.records.linked import flat_link
from kbexpand.records.mention_types import field
from kbexpand.records.options import LinkOptions
from kbexpand.records.reasons import in_one_line, reasons_of
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import column_key
from kbexpand.sources.inputs.entities import span_in

COLUMNS = ("document", "start", "end", "mention", "id", "name", "score", "lat", "lon")


class Copied(NamedTuple):
    """What CSV has after the links, because of the files that the documents come from."""

    has_pages: bool = False
    columns: tuple[tuple[str, str], ...] | None = None
    """If any is a table, the field and the header of each of its other columns."""


_NOTHING = Copied()


def _as_lines(
    documents: Sequence[Document], wanted: LinkOptions, copied: Copied = _NOTHING, **stamp: int
) -> bytes:
    stamped = (document.model_copy(update=stamp) for document in documents)
    return b"".join(document.model_dump_json(exclude_unset=True).encode() + b"\n" for document in stamped)


def _as_csv(
    documents: Sequence[Document], wanted: LinkOptions, copied: Copied = _NOTHING, **stamp: int
) -> bytes:
    """A table's row that has no mention is written all the same."""
    rows = []
    for document in documents:
        fields = {"text": document.text, **(document.model_extra or {})}
        others = [fields.get(name) for name, _ in copied.columns or ()]
        for mention, row in zip(document.mentions or (), link_rows([document], wanted), strict=True):
            rows.append([*row, *stamp.values(), *[field(mention, "page")] * copied.has_pages, *others])
        if not document.mentions and copied.columns is not None:
            blanks = [None] * (len(link_heads(wanted)) - 1)
            rows.append([document.id, *blanks, *stamp.values(), *[None] * copied.has_pages, *others])
    return csv_lines(rows)


def csv_header(wanted: LinkOptions, copied: Copied = _NOTHING, *more: str) -> bytes:
    heads = [*link_heads(wanted), *more, *["page"] * copied.has_pages]
    ours = set(map(column_key, [*heads, "kb_version"]))
    others = [f"row_{header}" if column_key(header) in ours else header for _, header in copied.columns or ()]
    return csv_lines([[*heads, *others]])


def csv_opening(wanted: LinkOptions, copied: Copied) -> bytes:
    """Of a long run's file. Without the byte-order mark, Excel takes UTF-8 for something else."""
    return "\ufeff".encode() + csv_header(wanted, copied, "kb_version")


def link_heads(wanted: LinkOptions) -> list[str]:
    return [*COLUMNS, *wanted.include, *["alternatives"] * bool(wanted.top_k), *["reasons"] * wanted.explain]


def link_rows(documents: Sequence[Document], wanted: LinkOptions) -> Iterable[list[Any]]:
    """One for each mention."""
    for document in documents:
        for mention in document.mentions or ():
            link, others = mention.link, _alternatives(mention)
            included = {**(link.attributes or {}), "same_as": link.same_as} if link else {}
            folded = {name.casefold(): value for name, value in included.items()}
            row = [document.id, *flat_link(document, mention).values()]
            row += [included.get(name, folded.get(name.casefold())) for name in wanted.include]
            row += [" | ".join(f"{other.id} {other.score:.2f}" for other in others)] * bool(wanted.top_k)
            yield row + [in_one_line(reasons_of(mention))] * wanted.explain


def _alternatives(mention: Mention) -> list[Link]:
    listed = field(mention, "alternatives")
    others = [link for link in listed if isinstance(link, Link)] if isinstance(listed, list) else []
    return [other for other in others if not (mention.link and mention.link.id == other.id)]


def csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    """Return these rows as CSV, in which no cell can become a formula."""

    def safe(cell: Any) -> Any:
        cell = " | ".join(map(str, cell)) if isinstance(cell, list) else cell
        cell = cells.text(cell) if isinstance(cell, dict) else cell
        return cells.guarded(cell) if isinstance(cell, str) else cell

    # Every text is quoted: where the separator is a semicolon, one inside a bare text would start a cell.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(map(safe, row) for row in rows)
    return text.getvalue().encode()


WRITERS: dict[str, Callable[..., bytes]] = {"jsonl": _as_lines, "csv": _as_csv}
"""These give each batch by itself, so that a run can stream and resume."""


def drafts_as_csv(drafts: Sequence[Entity]) -> bytes:
    """`expand` reads each back as it is. A list that a plain cell would change is written as JSON."""

    def row(draft: Entity) -> list[Any]:
        counts = json.dumps(draft.counts, ensure_ascii=False)
        return [draft.id, draft.name, _aliases_cell(draft), "", _sentences_cell(draft), counts]

    heads = ["id", "name", "aliases", "description", "sentences", "counts"]
    return "\ufeff".encode() + csv_lines([heads, *map(row, drafts)])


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
