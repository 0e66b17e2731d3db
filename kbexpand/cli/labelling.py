"""The commands that ask for labels, store them and withdraw them."""

import logging
from codecs import BOM_UTF8
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kbexpand.cli.evaluating import LabelledPath
from kbexpand.cli.flags import Count, DocumentFlags, InputPath, Json, KbPath, LabelledSet, Texts, layout_of
from kbexpand.cli.paths import check_folder_exists
from kbexpand.cli.printing import show
from kbexpand.files.folders import whole_file
from kbexpand.files.outputs import FileKind
from kbexpand.files.progress import counted
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.records.labels import warn_of_waiting

if TYPE_CHECKING:
    from kbexpand.integrations.asking import Asker
    from kbexpand.sources.review_sheet import SheetRow

log = logging.getLogger(__name__)


def review(
    *documents: InputPath,
    kb: KbPath,
    out: Path,
    text: Texts = (),
    limit: Count = 50,
    ask: str | None = None,
    ask_model: str | None = None,
    json: Json = False,
    files: DocumentFlags = DocumentFlags(),
) -> None:
    """Write the mentions that are most worth labelling to a spreadsheet, for `teach` to read back.

    ```sh
    kbexpand review texts/ --kb kb --out review.csv
    kbexpand review texts/ --kb kb --out review.csv --ask http://localhost:8080/v1 --ask-model NAME
    ```

    Args:
        documents: The documents, as `link` takes them.
        out: The CSV file to write.
        text: A document given here. It may be repeated.
        limit: The number of questions.
        ask: Send the questions to this OpenAI-compatible endpoint.
        ask_model: The language model there that is to answer them.
    """
    from kbexpand.cli.documents import DocumentReader
    from kbexpand.cli.formats import csv_lines
    from kbexpand.integrations.asking import Asker
    from kbexpand.kb.engine import Engine
    from kbexpand.sources.review_sheet import HEADERS, SheetRow, alternative_ids, is_unanswered
    from kbexpand.store.store import Store

    if bool(ask) != bool(ask_model):
        raise InputError(
            "--ask and --ask-model go together. Give the address, and the name of a model there."
        )
    asker = Asker(ask, ask_model) if ask and ask_model else None
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out: the sheet is CSV. Give a name such as {out.stem}.csv.")
    check_folder_exists("--out", out)
    sheet = FileKind("an unanswered review sheet", is_unanswered)
    sheet.check_target(out)
    reader = DocumentReader(documents, text, layout_of(files), numbered=True)
    engine = Engine(Store(kb))
    snapshot = engine.store.snapshot()
    asked = engine.review(snapshot, reader.documents(), limit)
    if not asked:
        raise InputError("these documents have no mention that lacks a label. Give others.")
    stored = snapshot.get({id_ for document in asked for id_ in alternative_ids(document)})
    entities = {id_: row.entity for id_, row in stored.items() if row.entity}
    rows = [SheetRow(document, entities) for document in asked]
    try:
        if asker:
            _ask(asker, rows)
    finally:  # The answers that were had before a failure are kept.
        sheet.check_target(out)
        whole_file(out, BOM_UTF8 + csv_lines([HEADERS, *(row.cells(ask_model) for row in rows)]))

    figures: dict[str, Any] = {"questions": len(rows), "sampled": sum(row.question.sampled for row in rows)}
    if asker:
        figures["model_labelled"] = sum(row.question.suggested is not None for row in rows)
    estimate = engine.estimate(snapshot)
    show(figures | {"out": str(out)} | ({"estimate": estimate} if estimate else {}), json)
    log.info(
        "In the column `answer`, put a candidate's letter, another entity's id or name, `none` or "
        "`not a name`. Then run `kbexpand teach %s --kb %s`.",
        out,
        kb,
    )


def _ask(asker: "Asker", rows: Sequence["SheetRow"]) -> None:
    """A mention with no candidate leaves a model nothing to choose, so it stays unanswered."""
    asked = [row for row in rows if row.candidates]
    with asker:
        for row in counted(asked, "questions"):
            row.question.suggested = asker.answer(row.before, row.surface, row.after, row.candidates)
    refused = sum(row.question.suggested is None for row in asked)
    if refused:
        log.warning(
            "%d replies named neither a candidate nor none, and those rows are left unanswered. "
            "The server may not heed `response_format`.",
            refused,
        )


def teach(
    *documents: LabelledPath,
    kb: KbPath,
    linked_from: tuple[InputPath, ...] = (),
    on: str = "name",
    all_rows: bool = False,
    json: Json = False,
    files: DocumentFlags = DocumentFlags(),
    labelled: LabelledSet = LabelledSet(),
) -> None:
    """Store labelled mentions, or a spreadsheet of answers or corrections. They apply at once.

    ```sh
    kbexpand teach review.csv --kb kb
    kbexpand teach links.csv --linked-from texts/ --kb kb
    ```

    Args:
        documents: Labelled documents, a sheet from `review`, or a corrected table from `link` or `match`.
        linked_from: The documents that a table from `link` was made of. It may be repeated.
        on: The column of names in a table from `match`.
        all_rows: Teach every row of a table, and not only the corrected ones.
    """
    from kbexpand.cli.label_tables import LabelTables
    from kbexpand.kb.engine import Engine
    from kbexpand.sources.labelled import read_labelled
    from kbexpand.store.store import Store

    engine = Engine(Store(kb))
    tables = LabelTables(engine, layout_of(files), linked_from, on, all_rows)
    read: list[Document] = []
    for path in documents:
        in_other_form = read_labelled([path], labelled.split or "train", labelled.texts)
        read += tables.read(path) or (document for _, document in in_other_form)
    taught = engine.teach(read)
    figures = {
        "labels": len(set(taught.ids)),
        "new_or_changed": taught.written,
        "unknown_ids": len(taught.waiting),
        "version": taught.version,
    }
    show(figures, json)
    warn_of_waiting(taught.waiting)


def forget(*ids: str, kb: KbPath, model_labelled: bool = False, json: Json = False) -> None:
    """Withdraw some labels, or all that language models gave, in one write.

    Args:
        ids: The ids of labels, as `export --labels` shows them.
        model_labelled: Withdraw all the labels that language models gave.
    """
    from kbexpand.kb.engine import Engine
    from kbexpand.store.store import Store

    if not (ids or model_labelled):
        raise InputError("there is nothing to forget. Give the ids of labels, or --model-labelled.")
    engine = Engine(Store(kb))
    before = len(engine.store.snapshot().labels())
    try:
        version = engine.forget(*ids, by_models=model_labelled)
    except KeyError as error:
        raise InputError(f"no label has the id {error}. `kbexpand export --labels` lists them.") from None
    show({"forgotten": before - len(engine.store.last.labels()), "version": version}, json)
