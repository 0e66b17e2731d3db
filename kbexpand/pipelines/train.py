"""The two training jobs: a whole model from a corpus, and its place heads from labelled documents."""

import hashlib
import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.base_choice import default_base, explain_choice
from kbexpand.kb.install import model_folder
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.model.kinds import model_to_train, untrained_model
from kbexpand.model.storage import load_model
from kbexpand.pipelines.fit import Job, fit
from kbexpand.pipelines.prepare import prepare
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import CORPUS, Corpus
from kbexpand.training.recipe import Recipe, ScorerFit, SpanFit
from kbexpand.training.run_folder import RunDraft
from kbexpand.training.scorer.collection import COLLECTION
from kbexpand.training.spans.places import add_place_heads, check_labels, train_heads
from kbexpand.training.spans.run import TEXTS, fit_on_texts
from kbexpand.training.worker import Worker

log = logging.getLogger(__name__)


def train(
    corpus_path: AnyPath,
    out: AnyPath,
    recipe: Recipe,
    minutes: float | None = None,
    workers: int | None = None,
    gpus: float | None = None,
) -> None:
    """Train a model into `out`. After an interruption, the same call resumes from the last checkpoint.

    `minutes` counts from the start of the workers, once the corpus has been prepared.
    """
    if recipe.scorer_fit:
        fit(
            _scorer_job(Path(str(corpus_path)).resolve(), recipe, recipe.scorer_fit),
            out,
            minutes,
            workers,
            gpus,
        )
        return
    if recipe.span_fit:
        fit(_span_job(Path(str(corpus_path)).resolve(), recipe, recipe.span_fit), out, minutes, workers, gpus)
        return
    corpus = Corpus.open(corpus_path)

    def fill(draft: RunDraft) -> None:
        base = recipe.base or default_base(corpus)
        if recipe.base is None:
            log.info("%s", explain_choice(base, out, "set `base: {}` in the recipe"))
        model = model_to_train(base, recipe.method)
        prepare(corpus, model, recipe, draft, minutes)

    stages = (*recipe.pretraining.stages, recipe.description, recipe.hyperlink)
    job = Job({"corpus": CORPUS.read(corpus_path)}, recipe, min(s.batch for s in stages), fill, _train_all)
    fit(job, out, minutes, workers, gpus)


def _train_all(worker: Worker) -> None:
    from kbexpand.training.stages import Run  # Imports DeepSpeed, which picks its device then.

    Run(worker).train()


def _scorer_job(collection: Path, recipe: Recipe, settings: ScorerFit) -> Job:
    def fill(draft: RunDraft) -> None:
        draft.write_base(untrained_model(recipe.base or ENGLISH_BASE))

    data = {"collection": COLLECTION.read(collection)}
    return Job(data, recipe, settings.differences.batch, fill, partial(_fit_scorer, collection, settings))


def _fit_scorer(collection: Path, settings: ScorerFit, worker: Worker) -> None:
    from kbexpand.training.scorer.run import fit_on_collection

    fit_on_collection(collection, settings, worker)


def _span_job(texts: Path, recipe: Recipe, settings: SpanFit) -> Job:
    manifest = TEXTS.read(texts)

    def fill(draft: RunDraft) -> None:
        draft.write_base(untrained_model(manifest["base"]))

    return Job({"texts": manifest}, recipe, settings.batch, fill, partial(fit_on_texts, texts, settings))


def train_places(
    documents: Iterable[tuple[str, Document]],
    out: AnyPath,
    base: str | None,
    recipe: Recipe,
    minutes: float | None = None,
    workers: int | None = None,
    gpus: float | None = None,
) -> int:
    """Write `base` with trained place heads into `out`, and return how many documents taught them."""
    labelled = [document for place, document in documents if check_labels(document, place)]
    if not any(document.mentions for document in labelled):
        raise InputError(
            "no mention has a `type` or a `cluster`, so there is nothing to learn from. "
            "Label some, as docs/places.md describes."
        )
    lines = "".join(document.model_dump_json(exclude_unset=True) + "\n" for document in labelled).encode()
    base = base or recipe.base or MULTILINGUAL_BASE

    def fill(draft: RunDraft) -> None:
        with model_folder(base) as path:
            model = load_model(path)
            add_place_heads(model)
            draft.write_base(model)
        draft.write_labelled(lines)

    data = {"base": base, "documents": hashlib.sha256(lines).hexdigest()}
    fit(Job(data, recipe, recipe.places.batch, fill, train_heads), out, minutes, workers, gpus)
    return len(labelled)
