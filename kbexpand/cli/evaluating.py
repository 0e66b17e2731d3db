"""The commands that score a model on labelled documents, and that adapt it to them."""

import tempfile
from collections.abc import Mapping, Sequence
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from kbexpand.cli.flags import Count, InputPath, Json, KbPath, LabelledSet, Minutes, Stored, Version
from kbexpand.cli.paths import check_folder_exists, is_device
from kbexpand.cli.printing import show, show_table, write_data
from kbexpand.files.folders import whole_file
from kbexpand.files.outputs import FileKind, json_lines_of
from kbexpand.files.progress import counted
from kbexpand.files.s3 import AnyPath
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError

if TYPE_CHECKING:
    from kbexpand.model.base import Model
    from kbexpand.store.snapshot import Snapshot

LabelledPath = Annotated[InputPath, Parameter(required=True)]
_ERROR_KEYS = ("document", "start", "end", "context", "entity", "link", "score", "cause")
_ERRORS = FileKind("a list of errors", json_lines_of(*_ERROR_KEYS))
_EXAMPLES = 20


def evaluate(
    *documents: LabelledPath,
    kb: KbPath,
    ignore_candidates: bool = False,
    find_mentions: bool = False,
    since: Version | None = None,
    errors: Path | None = None,
    report: Path | None = None,
    compare: bool = False,
    baselines: bool = False,
    json: Json = False,
    labelled: LabelledSet = LabelledSet(),
) -> None:
    """Link documents, and score the links against their labels.

    Args:
        documents: JSON Lines, PubTator, NIF or a published set: files, folders, archives, or - for stdin.
        ignore_candidates: Choose from the whole knowledge base, and not from the given lists.
        find_mentions: Link the raw text, so that a link needs its exact span too.
        since: Compare with this earlier version of the knowledge base.
        errors: Write each error to this file, as JSON Lines.
        report: Write a web page with plots and the worst errors.
        compare: Compare the trained rows alone, each encoder, both, and the prior.
        baselines: Compare the figures for places with those of two simple linkers.
    """
    from kbexpand.evaluation.report import is_report, report_page

    read = _read(documents, labelled, "test")
    asks_for_more = errors or report or find_mentions or since is not None or (compare and baselines)
    if (compare or baselines) and asks_for_more:
        flag = "--compare" if compare else "--baselines"
        raise InputError(
            f"{flag} goes with no other report, nor --find-mentions or --since. Run it by itself."
        )
    report_kind = FileKind("a report", is_report)
    _check_target(_ERRORS, "--errors", errors)
    _check_target(report_kind, "--report", report)

    from kbexpand.evaluation import comparisons, metrics, outcomes
    from kbexpand.evaluation.places.report import compare_linkers, place_figures

    if ignore_candidates:
        for document in read:
            for mention in document.mentions or ():
                mention.candidates = None
    model, view = _open(kb, read)
    earlier = None if since is None else _open(kb, [], since)
    if baselines:
        figures: dict[str, Any] = compare_linkers(model, view, read)
        show_figures = _show_linkers
    elif compare:
        figures = comparisons.compare(model, view, read)
        show_figures = _show_comparisons
    else:
        found = list(outcomes.outcomes(model, view, counted(read, "documents"), find_mentions))
        figures = {"documents": len(read), **metrics.score(found), **place_figures(model, view, read, found)}
        show_figures = _show_progress if earlier else _show_evaluation
        wrong = list(filter(None, (outcome.error() for outcome in found)))
        if errors:
            _write(_ERRORS, errors, "".join(dumps(error, ensure_ascii=False) + "\n" for error in wrong))
        if report:
            title = f"{', '.join(path.name for path in documents)} against {kb.name}"
            _write(report_kind, report, report_page(title, figures, wrong))
        if earlier:
            before = list(outcomes.outcomes(*earlier, counted(read, "documents"), find_mentions))
            figures |= {"version": view.version, "since": {"version": since, **metrics.score(before)}}
            figures |= outcomes.gained_and_lost(before, found)
    if json:
        show(figures, as_json=True)
    else:
        show_figures(figures)


def finetune(
    *documents: LabelledPath,
    kb: KbPath,
    out: Stored | None = None,
    install: bool = False,
    epochs: Count = 10,
    minutes: Minutes | None = None,
    json: Json = False,
    labelled: LabelledSet = LabelledSet(),
) -> None:
    """Adapt a knowledge base's model to labelled documents. No stored row is encoded again.

    Args:
        documents: Labelled documents, as `evaluate` reads them.
        out: The folder of the model to write.
        install: Switch the knowledge base to the new model, if that did better.
        epochs: The most epochs to train for.
        minutes: Stop training after this time.
    """
    if not (out or install):
        raise InputError("the model has nowhere to go. Give --out MODEL, --install, or both.")
    read = _read(documents, labelled, "train")
    from kbexpand.kb.install import install as install_model
    from kbexpand.model.storage import MODEL, save_model
    from kbexpand.training.finetune import finetune

    with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
        folder = out or Path(scratch) / "model"
        MODEL.check_target(folder)
        model, view = _open(kb, read, trainable=True)
        figures = finetune(model, view, read, epochs, minutes)
        with MODEL.writing(folder) as draft:
            save_model(model, draft)
        is_installed = install and figures["epochs"] > 0
        if is_installed:
            install_model(kb, str(folder.resolve()))
    show({**figures, "model": out and str(out), "installed": is_installed}, json)


def _read(paths: Sequence[Path], labelled: LabelledSet, default_split: str) -> list[Document]:
    from kbexpand.sources.labelled import read_labelled

    return [document for _, document in read_labelled(paths, labelled.split or default_split, labelled.texts)]


def _open(
    kb: AnyPath, documents: list[Document], version: int | None = None, trainable: bool = False
) -> tuple["Model", "Snapshot"]:
    from kbexpand.kb.install import InstalledModel
    from kbexpand.kb.label_ids import use_stored_ids
    from kbexpand.store.store import Store

    store = Store(kb)
    snapshot = store.snapshot() if version is None else store.earlier(version)
    use_stored_ids(snapshot, documents)
    return InstalledModel(store).model(snapshot, trainable), snapshot


def _check_target(kind: FileKind, flag: str, path: Path | None) -> None:
    if path and not is_device(path):
        kind.check_target(path)
        check_folder_exists(flag, path)


def _write(kind: FileKind, path: Path, text: str) -> None:
    content = text.encode(errors="replace")
    if is_device(path):
        with path.open("ab") as device:
            write_data(content, device)
    else:
        kind.check_target(path)
        whole_file(path, content)


def _show_evaluation(figures: Mapping[str, Any]) -> None:
    counts = ("documents", "mentions", "linked", "linked_though_null", "correct")
    show({name: figures[name] for name in counts})
    of_places = [name for name in ("spans", "coreference", "locating") if name in figures]
    if figures["mentions"] or figures["linked_though_null"] or not of_places:
        _show_links(figures)
    for name in of_places:
        _show_rows(name, figures[name])


def _show_links(figures: Mapping[str, Any]) -> None:
    measures = [[name, figures[name], _range(interval)] for name, interval in figures["intervals"].items()]
    show_table(["measure", "value", "95% interval"], measures)
    splits = [
        [name, split["mentions"], split["accuracy"], _range(split["interval"]), split["baseline"]]
        for name, split in figures["splits"].items()
    ]
    show_table(["answers in the KB", "mentions", "accuracy", "95% interval", "baseline"], splits)
    tenths = [[tenth["score"], tenth["links"], tenth["accuracy"]] for tenth in figures["calibration"]]
    show_table(["mean score", "links", "accuracy"], tenths)


def _show_progress(figures: Mapping[str, Any]) -> None:
    """Show the figures beside those of an earlier version, and the first mentions gained and lost."""
    counts = {name: figures[name] for name in ("documents", "mentions")}
    show(counts | {name: len(figures[name]) for name in ("gained", "lost")})
    since = figures["since"]
    rows = []
    for name in figures["intervals"]:
        change = None if None in (since[name], figures[name]) else f"{figures[name] - since[name]:+.4f}"
        rows.append([name, since[name], figures[name], change])
    show_table(["measure", f"version {since['version']}", f"version {figures['version']}", "change"], rows)
    heads = ["entity", "before", "after"]
    for name in ("gained", "lost"):
        mentions = figures[name]
        if mentions:
            rows = [[" ".join(m["context"].split()), *map(m.get, heads)] for m in mentions[:_EXAMPLES]]
            show_table([name, *heads], rows)
        if len(mentions) > _EXAMPLES:
            print(f"and {len(mentions) - _EXAMPLES:,} more, which --json lists")


def _show_comparisons(figures: Mapping[str, Any]) -> None:
    scorings = list(figures.values())[-1]
    columns = [(scoring, split) for scoring in scorings for split in ("all", "unseen")]
    counts = [scorings[scoring][split] for scoring, split in columns]
    rows = [["mentions", *(c["mentions"] for c in counts)], ["prior alone", *(c["baseline"] for c in counts)]]
    for name, row in figures.items():
        rows.append([name, *(row[scoring][split]["accuracy"] for scoring, split in columns)])
    show_table(["accuracy", *map(": ".join, columns)], rows)


def _show_linkers(figures: Mapping[str, Any]) -> None:
    _show_rows("linker", figures)


def _show_rows(title: str, rows: Mapping[str, Mapping[str, Any]]) -> None:
    heads = next(iter(rows.values()), {})
    show_table([title, *heads], [[name, *row.values()] for name, row in rows.items()])


def _range(interval: Sequence[float] | None) -> str | None:
    return f"{interval[0]:.4f} to {interval[1]:.4f}" if interval else None
