"""Linked documents and draft entities, for programs and for spreadsheets."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kbexpand.records.core import Document, Entity, Link, Mention
from kbexpand.records.linked import flat_link
from kbexpand.records.mention_types import field
from kbexpand.records.options import LinkOptions
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.entities import span_in

COLUMNS = ("document", "start", "end", "mention", "id", "name", "score", "lat", "lon")


def _as_lines(documents: Sequence[Document], wanted: LinkOptions, **stamp: int) -> bytes:
    stamped = (document.model_copy(update=stamp) for document in documents)
    return b"".join(document.model_dump_json(exclude_unset=True).encode() + b"\n" for document in stamped)


def _as_csv(documents: Sequence[Document], wanted: LinkOptions, **stamp: int) -> bytes:
    return _csv([*row, *stamp.values()] for row in link_rows(documents, wanted))


def csv_header(wanted: LinkOptions, *more: str) -> bytes:
    return _csv([[*link_heads(wanted), *more]])


def csv_opening(wanted: LinkOptions) -> bytes:
    """Of a long run's file. Without the byte-order mark, Excel takes UTF-8 for something else."""
    return "\ufeff".encode() + csv_header(wanted, "kb_version")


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
            yield row + [link and _reasons(link)] * wanted.explain


def _alternatives(mention: Mention) -> list[Link]:
    listed = field(mention, "alternatives")
    others = [link for link in listed if isinstance(link, Link)] if isinstance(listed, list) else []
    return [other for other in others if not (mention.link and mention.link.id == other.id)]


def _reasons(link: Link) -> str:
    terms = [(name, term) for name, term in (link.explanation or {}).items() if name != "base"]
    return ", ".join(f"{name} {term:+.1f}" for name, term in terms[:4])


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
    def safe(cell: Any) -> Any:
        cell = " | ".join(map(str, cell)) if isinstance(cell, list) else cell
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
    return "\ufeff".encode() + _csv([heads, *map(row, drafts)])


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
