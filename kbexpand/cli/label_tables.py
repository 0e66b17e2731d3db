"""Labels from spreadsheets: an answered sheet from `review`, or a corrected table from `link` or `match`.

Most rows of such a table were never looked at, so they are not taught. A corrected one has an id that no
longer goes with what was written beside it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kbexpand.cli.documents import DocumentReader
from kbexpand.kb.engine import Engine
from kbexpand.kb.label_ids import typed_id
from kbexpand.kb.reviewing import opinions, options_for
from kbexpand.records.core import Document, Entity, Mention, parse
from kbexpand.records.errors import InputError
from kbexpand.records.options import LinkOptions
from kbexpand.sources.files import kind_of
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import AnyColumns, Layout, MissingColumns, column_key
from kbexpand.sources.inputs.items import TABLES, read_items
from kbexpand.sources.inputs.rows import row_document
from kbexpand.sources.review_sheet import NO_NAME, NONE, is_review_sheet, read_answers
from kbexpand.store.snapshot import Snapshot

Rows = Mapping[str, Mapping[str, Any]]
"""By its place, each row's filled cells."""

_OF_LINKS = ("document", "start", "end", "mention", "id", "name")
_OF_MATCHES = ("match_id", "match_name")
_ADDED = ("match_", "runner_up_")
"""What the headers that `match` adds begin with."""
_IS_NAME = {NONE: True, NO_NAME: False}


@dataclass(frozen=True)
class LabelTables:
    """Reads such spreadsheets. Its fields after the engine are the flags of `teach`."""

    engine: Engine
    layout: Layout
    linked_from: Sequence[Path]
    on: str
    all_rows: bool

    def read(self, path: Path) -> list[Document] | None:
        """Return a labelled document for each row to teach, or None if the file is no such table."""
        if not (path.is_file() and kind_of(path) in (*TABLES, ".txt")):
            return None
        saved = Layout(encoding=self.layout.encoding, sheet=self.layout.sheet)
        view = self.engine.store.snapshot()
        if is_review_sheet(path, saved):
            documents = list(_answered(path, saved, view))
            if not documents:
                raise InputError(
                    f"{path}: no row has an answer. Fill in the column `answer`, and save the file."
                )
            return documents
        for headers, corrected in (
            (_OF_MATCHES, self._corrected_matches),
            (_OF_LINKS, self._corrected_links),
        ):
            try:
                rows = {
                    item.place: item.read() for item in read_items(path, saved, AnyColumns(headers), False)
                }
            except MissingColumns:
                continue
            documents = corrected(rows, view)
            if not documents:
                raise InputError(
                    f"{path}: no row is corrected. Change or empty the wrong ids, and leave the names beside "
                    "them as they are. Give --all-rows if you have checked every row."
                )
            return documents
        if kind_of(path) in (".tsv", ".txt"):  # So are some labelled sets.
            return None
        raise InputError(
            f"{path}: this table is not from `review`, `link` or `match`. Keep all their columns."
        )

    def _corrected_matches(self, rows: Rows, view: Snapshot) -> list[Document]:
        table = []
        corrected = []
        for place, row in rows.items():
            given = {header: cell for header, cell in row.items() if not header.startswith(_ADDED)}
            document = row_document(given, self.on, place)
            table.append(document)
            id_ = _id(view, row, "match_id", place)
            if id_ and not document.mentions:
                raise InputError(f"{place}: it has no {self.on!r}. Name the column of names with --on.")
            is_renamed = _is_renamed(view, id_, _text(row, "match_name"))
            if document.mentions and (self.all_rows or is_renamed or _describes_another(view, id_, row)):
                corrected.append(_with_fields(document, entity=id_))
        return _with_opinions(self.engine, view, corrected, table)

    def _corrected_links(self, rows: Rows, view: Snapshot) -> list[Document]:
        linked = _LinkedDocuments(self.linked_from, self.layout)
        corrected = []
        for place, row in rows.items():
            id_ = _id(view, row, "id", place)
            if not (id_ or "start" in row):  # It stands for a document without mentions.
                continue
            name = _text(row, "name")
            is_name = None if id_ else _IS_NAME.get(column_key(row.get("id")))
            is_wanted = self.all_rows or is_name is not None or _is_renamed(view, id_, name)
            if is_wanted or (id_ and len(view.name_matches(name)) > 1):
                document = linked.document(row, place)
                if is_wanted or _goes_to_a_namesake(self.engine, view, document, id_, name):
                    corrected.append(_with_fields(document, entity=id_, is_name=is_name))
        return _with_opinions(self.engine, view, corrected, linked.documents)


def _answered(path: Path, saved: Layout, view: Snapshot) -> Iterator[Document]:
    advice = "Give a candidate's letter, an entity's id or name, `none` or `not a name`."
    for answer in read_answers(path, saved):
        if answer.is_null:
            yield answer.as_document(None)
        else:
            place = f"{answer.place}: answer"
            yield answer.as_document(answer.letter or typed_id(view, answer.text, place, advice))


def _with_fields(document: Document, **fields: Any) -> Document:
    mentions = [mention.model_copy(update=fields) for mention in document.mentions or ()]
    return document.model_copy(update={"mentions": mentions})


def _with_opinions(
    engine: Engine, view: Snapshot, corrected: Sequence[Document], table: Sequence[Document]
) -> list[Document]:
    """A row is scored by the weights of its whole table's columns, which `teach` would not know."""
    if not corrected:
        return []
    model = engine.installed.model(view)
    seen = opinions(model, view, corrected, options_for(model, view, table))
    return [
        _with_fields(document, opinion=opinion) for document, (opinion,) in zip(corrected, seen, strict=True)
    ]


def _text(row: Mapping[str, Any], header: str) -> str:
    return cells.unguarded(cells.text(row.get(header, "")))


def _id(view: Snapshot, row: Mapping[str, Any], header: str, place: str) -> str | None:
    text = _text(row, header)
    if column_key(text) in ("", NONE, NO_NAME) and not view.resolve([text]):
        return None
    return typed_id(view, text, f"{place}: {header}", "Correct it, or empty the cell if no entity is meant.")


def _is_renamed(view: Snapshot, id_: str | None, name: str) -> bool:
    """Tell whether the name in a row is not that of the entity whose id it now has."""
    current = view.fact(view.resolve([id_])[id_], "name") if id_ else ""
    return column_key(current) != column_key(name)


def _describes_another(view: Snapshot, id_: str | None, row: Mapping[str, Any]) -> bool:
    """Tell whether the matched entity's cells are more like those of a namesake of the row's id."""
    namesakes = view.name_matches(_text(row, "match_name"))
    if not id_ or len(namesakes) < 2:
        return False
    written = {column_key(_text(row, header)) for header in row if header.startswith("match_")}
    shared = {each.id: len(written & _values(each.entity)) for each in view.read(namesakes) if each.entity}
    return id_ == _text(row, "runner_up_id") or shared.get(id_, 0) < max(shared.values())


def _values(entity: Entity) -> set[str]:
    values = entity.description, *entity.attributes.values(), *dict(entity.location or {}).values()
    return {column_key(cells.text(value)) for value in values}


def _goes_to_a_namesake(
    engine: Engine, view: Snapshot, document: Document, id_: str | None, name: str
) -> bool:
    """Tell whether a mention is linked to another entity of this name. Its row cannot show that."""
    (linked,) = engine.link(view, [document], LinkOptions(always_link=True))
    links = [mention.link for mention in linked.mentions or () if mention.link]
    return any(link.id != id_ and column_key(link.name) == column_key(name) for link in links)


class _LinkedDocuments:
    """The documents that were linked, by their ids."""

    def __init__(self, paths: Sequence[Path], layout: Layout) -> None:
        self.documents = list(DocumentReader(paths, (), layout, numbered=True).documents()) if paths else []
        self._by_id = defaultdict(list)
        for document in self.documents:
            self._by_id[str(document.id).lstrip("0")].append(document)  # As a spreadsheet would.

    def document(self, row: Mapping[str, Any], place: str) -> Document:
        """Return a row's document, with the row's mention and no other."""
        span = parse(Mention, {name: _text(row, name) for name in ("start", "end")}, place)
        documents = self._by_id.get(_text(row, "document").lstrip("0"), [])
        if not (self.documents or "text" in row):
            raise InputError(f"{place}: the table lacks the text. Name the documents with --linked-from.")
        for document in documents or [Document(text=cells.unguarded(str(row.get("text", ""))))]:
            if column_key(document.text[span.start : span.end]) == column_key(_text(row, "mention")) != "":
                given = (m for m in document.mentions or () if (m.start, m.end) == (span.start, span.end))
                return Document(id=document.id, text=document.text, mentions=[next(given, span)])
        raise InputError(
            f"{place}: the document {_text(row, 'document')!r} has no {_text(row, 'mention')!r} at "
            f"{span.start}..{span.end}. Give --linked-from and --column just as `link` had them."
        )
