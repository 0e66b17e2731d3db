"""The commands that read labelled documents, with no Ray. Each docstring is its command's help."""

import json
import tempfile
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from kbexpand.cli.printing import show
from kbexpand.cli.queries import document_paths
from kbexpand.cli.reports import show_comparisons, show_evaluation, show_rows
from kbexpand.errors import InputError
from kbexpand.records import Document
from kbexpand.s3 import AnyPath

if TYPE_CHECKING:
    from kbexpand.model.model import Model
    from kbexpand.store.view import View


def evaluate(options: Namespace) -> None:
    """Link documents, and score the links against their labels."""
    documents = _documents(options)
    for flag in (flag for flag in ("compare", "baselines") if getattr(options, flag)):
        if options.errors or options.find_mentions or (options.compare and options.baselines):
            raise InputError(f"--{flag} goes with no other report, nor --find-mentions. Run it by itself.")
    if options.errors and options.errors.resolve() in [path.resolve() for path in options.documents]:
        raise InputError(f"--errors would write over the documents in {options.errors}. Give another file.")
    from kbexpand.evaluation.comparisons import compare
    from kbexpand.evaluation.metrics import score
    from kbexpand.evaluation.outcomes import outcomes
    from kbexpand.evaluation.places.report import compare_linkers, place_figures

    for mention in (m for d in documents for m in d.mentions or () if options.ignore_candidates):
        mention.candidates = None
    model, view = _open(options.kb)
    if options.baselines:
        table = compare_linkers(model, view, documents)
        show(table, as_json=True) if options.json else show_rows("linker", table)
        return
    if options.compare:
        table = compare(model, view, documents)
        show(table, as_json=True) if options.json else show_comparisons(table)
        return
    with options.errors.open("w", encoding="utf-8") if options.errors else nullcontext() as file:
        found = list(outcomes(model, view, documents, options.find_mentions))
        for error in filter(None, (outcome.error() for outcome in found if file)):
            print(json.dumps(error, ensure_ascii=False), file=file)
    figures = {"documents": len(documents), **score(found), **place_figures(model, view, documents, found)}
    show(figures, as_json=True) if options.json else show_evaluation(figures)


def finetune(options: Namespace) -> None:
    """Adapt a knowledge base's model to labelled documents. No stored row is encoded again."""
    if not (options.out or options.install):
        raise InputError("the model has nowhere to go. Give --out MODEL, --install, or both.")
    documents = _documents(options)
    from kbexpand.encoding.install import install
    from kbexpand.model.storage import MODEL, save_model
    from kbexpand.training import finetune

    with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
        MODEL.check_target(out := options.out or Path(scratch) / "model")
        model, view = _open(options.kb)
        report = finetune.finetune(model, view, documents, options.epochs, options.minutes)
        with MODEL.writing(out) as draft:
            save_model(model, draft)
        if installed := options.install and report["epochs"] > 0:
            install(options.kb, str(out.resolve()))
    show({**report, "model": options.out and str(options.out), "installed": installed}, options.json)


def _documents(options: Namespace) -> list[Document]:
    from kbexpand.sources.labelled import read_labelled

    return [document for _, document in read_labelled(document_paths(options), options.split, options.texts)]


def _open(kb: AnyPath) -> tuple["Model", "View"]:
    from kbexpand.model.storage import load_model
    from kbexpand.store.store import Store

    snapshot = (store := Store(kb)).snapshot()
    return load_model(store.model_folder(snapshot.model_id)).use_best_device(), snapshot
