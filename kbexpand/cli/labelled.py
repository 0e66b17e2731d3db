"""The commands that read labelled documents, with no Ray. Each docstring is its command's help."""

import json
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from kbexpand.cli.figures import show_comparisons, show_evaluation, show_progress, show_rows
from kbexpand.cli.paths import is_device
from kbexpand.cli.printing import show, write_data
from kbexpand.evaluation.report import is_report, report
from kbexpand.files.folders import whole_file
from kbexpand.files.outputs import FileKind, json_lines_of
from kbexpand.files.progress import counted
from kbexpand.files.s3 import AnyPath
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.records.labels import warn_of_waiting

if TYPE_CHECKING:
    from kbexpand.model.base import Model
    from kbexpand.store.snapshot import Snapshot

_ERROR_KEYS = ("document", "start", "end", "context", "entity", "link", "score", "cause")
_ERRORS = FileKind("a list of errors", json_lines_of(*_ERROR_KEYS))
_REPORT = FileKind("a report", is_report)


def evaluate(options: Namespace) -> None:
    """Link documents, and score the links against their labels."""
    documents = _documents(options)
    for flag in (flag for flag in ("compare", "baselines") if getattr(options, flag)):
        if (
            options.errors
            or options.report
            or options.find_mentions
            or options.since is not None
            or (options.compare and options.baselines)
        ):
            raise InputError(
                f"--{flag} goes with no other report, nor --find-mentions or --since. Run it by itself."
            )
    _check_target(_ERRORS, "--errors", options.errors)
    _check_target(_REPORT, "--report", options.report)
    from kbexpand.evaluation.comparisons import compare
    from kbexpand.evaluation.metrics import score
    from kbexpand.evaluation.outcomes import outcomes
    from kbexpand.evaluation.places.report import compare_linkers, place_figures
    from kbexpand.evaluation.versions import gained_and_lost

    for mention in (m for d in documents for m in d.mentions or () if options.ignore_candidates):
        mention.candidates = None
    model, view = _open(options.kb, documents)
    earlier = None if options.since is None else _open(options.kb, [], options.since)
    if options.baselines:
        table = compare_linkers(model, view, documents)
        show(table, as_json=True) if options.json else show_rows("linker", table)
        return
    if options.compare:
        table = compare(model, view, documents)
        show(table, as_json=True) if options.json else show_comparisons(table)
        return
    found = list(outcomes(model, view, counted(documents, "documents"), options.find_mentions))
    errors = list(filter(None, (outcome.error() for outcome in found)))
    if options.errors:
        _write(_ERRORS, options.errors, "".join(json.dumps(e, ensure_ascii=False) + "\n" for e in errors))
    figures = {"documents": len(documents), **score(found), **place_figures(model, view, documents, found)}
    if options.report:
        title = f"{', '.join(path.name for path in options.documents)} against {options.kb.name}"
        _write(_REPORT, options.report, report(title, figures, errors))
    if earlier:
        before = list(outcomes(*earlier, counted(documents, "documents"), options.find_mentions))
        figures |= {"version": view.version, "since": {"version": options.since, **score(before)}}
        figures |= gained_and_lost(before, found)
    show(figures, as_json=True) if options.json else (show_progress if earlier else show_evaluation)(figures)


def _check_target(kind: FileKind, flag: str, path: Path | None) -> None:
    if path is None or is_device(path):
        return
    kind.check_target(path)
    if not path.parent.is_dir():
        raise InputError(f"{flag}: the folder {path.parent} does not exist. Make it, or give another file.")


def _write(kind: FileKind, path: Path, text: str) -> None:
    content = text.encode(errors="replace")
    if is_device(path):
        with path.open("ab") as device:
            write_data(content, device)
        return
    kind.check_target(path)
    whole_file(path, content)


def teach(options: Namespace) -> None:
    """Store labelled mentions, or a spreadsheet of answers or corrections. They apply at once."""
    from kbexpand.cli.feeding import document_paths
    from kbexpand.cli.label_tables import labelled_rows
    from kbexpand.kb.engine import Engine
    from kbexpand.sources.labelled import read_labelled
    from kbexpand.store.store import Store

    engine = Engine(Store(options.kb))
    documents: list[Document] = []
    for path in document_paths(options):
        rows = labelled_rows(path, options, engine)
        documents += rows or (document for _, document in read_labelled([path], options.split, options.texts))
    taught = engine.teach(documents)
    labels = len(set(taught.ids))
    figures = {"labels": labels, "new_or_changed": taught.written, "unknown_ids": len(taught.waiting)}
    show(figures | {"version": taught.version}, options.json)
    warn_of_waiting(taught.waiting)


def finetune(options: Namespace) -> None:
    """Adapt a knowledge base's model to labelled documents. No stored row is encoded again."""
    if not (options.out or options.install):
        raise InputError("the model has nowhere to go. Give --out MODEL, --install, or both.")
    documents = _documents(options)
    from kbexpand.kb.install import install
    from kbexpand.model.storage import MODEL, save_model
    from kbexpand.training import finetune

    with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
        MODEL.check_target(out := options.out or Path(scratch) / "model")
        model, view = _open(options.kb, documents, trainable=True)
        figures = finetune.finetune(model, view, documents, options.epochs, options.minutes)
        with MODEL.writing(out) as draft:
            save_model(model, draft)
        if installed := options.install and figures["epochs"] > 0:
            install(options.kb, str(out.resolve()))
    show({**figures, "model": options.out and str(options.out), "installed": installed}, options.json)


def _documents(options: Namespace) -> list[Document]:
    from kbexpand.cli.feeding import document_paths
    from kbexpand.sources.labelled import read_labelled

    return [document for _, document in read_labelled(document_paths(options), options.split, options.texts)]


def _open(
    kb: AnyPath, documents: list[Document], version: int | None = None, trainable: bool = False
) -> tuple["Model", "Snapshot"]:
    from kbexpand.kb.install import InstalledModel
    from kbexpand.kb.label_ids import use_own_ids
    from kbexpand.store.store import Store

    store = Store(kb)
    snapshot = store.snapshot() if version is None else store.earlier(version)
    use_own_ids(snapshot, documents)
    return InstalledModel(store).model(snapshot, trainable), snapshot
