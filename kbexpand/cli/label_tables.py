"""Labels from spreadsheets: an answered sheet from `review`, or a corrected table from `link` or `match`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from kbexpand.cli.corrections import corrected_links, corrected_matches
from kbexpand.cli.flags.shared import layout
from kbexpand.kb.engine import Engine
from kbexpand.kb.label_ids import typed_id
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.sources.files import kind_of
from kbexpand.sources.inputs.columns import AnyColumns, Layout, MissingColumns
from kbexpand.sources.inputs.items import TABLES, read_items
from kbexpand.sources.review_sheet import is_review_sheet, read_answers
from kbexpand.store.view import View

_OF_LINKS = ("document", "start", "end", "mention", "id", "name")
_OF_MATCHES = ("match_id", "match_name")


def labelled_rows(path: Path, options: Namespace, engine: Engine) -> list[Document] | None:
    """Return a labelled document for each row that is to be taught, or None if this file is no such table."""
    if not (path.is_file() and kind_of(path) in (*TABLES, ".txt")):
        return None
    saved = Layout(encoding=layout(options).encoding, sheet=options.sheet)
    if is_review_sheet(path, saved):
        documents = list(_answered(path, saved, engine.store.snapshot()))
        if not documents:
            raise InputError(f"{path}: no row has an answer. Fill in the column `answer`, and save the file.")
        return documents
    for headers, read in ((_OF_MATCHES, corrected_matches), (_OF_LINKS, corrected_links)):
        try:
            rows = {item.place: item.read() for item in read_items(path, saved, AnyColumns(headers), False)}
        except MissingColumns:
            continue
        documents = read(rows, options, engine)
        if not documents:
            raise InputError(
                f"{path}: no row is corrected. Change or empty the wrong ids, and leave the names beside "
                "them as they are. Give --all-rows if you have checked every row."
            )
        return documents
    if kind_of(path) in (".tsv", ".txt"):  # So are some labelled sets.
        return None
    raise InputError(f"{path}: this table is not from `review`, `link` or `match`. Keep all their columns.")


def _answered(path: Path, saved: Layout, view: View) -> Iterator[Document]:
    advice = "Give a candidate's letter, an entity's id or name, `none` or `not a name`."
    for answer in read_answers(path, saved):
        if answer.is_null:
            yield answer.as_document(None)
        else:
            place = f"{answer.place}: answer"
            yield answer.as_document(answer.letter or typed_id(view, answer.text, place, advice))
