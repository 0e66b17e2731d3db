"""Fine-tuning on labelled documents. B′ and both encoders stay as they are, so stored rows stay valid."""

import logging
import math
import random
from collections.abc import Sequence
from typing import Any

from kbexpand.evaluation.answers import is_labelled
from kbexpand.model.base import Model
from kbexpand.model.inference import Inference
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.store.snapshot import Snapshot
from kbexpand.training.finetune_objectives import FINETUNING, CandidateWindows
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Recipe, load_recipe
from kbexpand.training.scorer.examples import Examples
from kbexpand.training.scorer.objectives import ScorerAdaptation
from kbexpand.training.unfamiliar import unfamiliar_view
from kbexpand.training.withheld import Quality
from kbexpand.training.worker import lone_worker

log = logging.getLogger(__name__)

_WITHHELD = 0.2
_MOST_WITHHELD = 200


def finetune(
    model: Model, snapshot: Snapshot, documents: Sequence[Document], epochs: int, minutes: float | None
) -> dict[str, Any]:
    """Tune the ED model and then the scorer, in place, and return a report.

    The result of each is kept only if it links the withheld documents no worse.
    """
    taught, withheld = _split(documents)
    view = unfamiliar_view(model, snapshot, documents)
    windows = CandidateWindows(model, view, taught, withheld)
    if not windows.taught or not windows.dev:
        raise InputError(
            "too few mentions have an `entity` that is among their candidates, so there is nothing to learn "
            "from. Give more labelled documents, and check that their ids are the knowledge base's."
        )
    start = model.copy()
    before = best = Quality.of(start, view, withheld)
    kept = []

    def keep_unless_worse(candidate: Model, part: str) -> None:
        nonlocal best
        quality = Quality.of(candidate, view, withheld)
        log.info("With the tuned %s, F1 is %.3f on given mentions and %.3f in raw text", part, *quality[:2])
        if quality.is_no_worse_than(best):
            model.become(candidate)
            model.mark_trained()
            best = quality
            kept.append(part)

    tuned = model.copy()
    recipe = load_recipe("warm")
    objective = FINETUNING[model.config.method.kind](tuned, windows, recipe, epochs)
    best_step = _optimise(tuned, objective, recipe, minutes)
    best_epoch = math.ceil(best_step * objective.stage.batch / len(windows.taught) - 0.5) or min(1, best_step)
    if best_epoch:
        keep_unless_worse(tuned, "ED model")
    if model.config.method.scorer:
        tuned = model.copy()
        # On documents that the ED model has learned, the scorer would come to trust it too much.
        examples = Examples.of(Inference(start).for_linking, view, taught)
        _optimise(tuned, ScorerAdaptation(tuned, examples, recipe), recipe, None)
        keep_unless_worse(tuned, "scorer")
    return {
        "documents": len(taught),
        "epochs": best_epoch if "ED model" in kept else len(kept),
        "kept": " and ".join(kept) or "nothing",
        "held_out_mentions": sum(m.entity is not None for d in withheld for m in d.mentions or ()),
        **{f"{name}_before": value for name, value in before._asdict().items()},
        **{f"{name}_after": value for name, value in best._asdict().items()},
    }


def _split(documents: Sequence[Document]) -> tuple[list[Document], list[Document]]:
    """Return the labelled documents to learn from, and those to withhold."""
    labelled = [document for document in documents if any(map(is_labelled, document.mentions or ()))]
    random.Random(0).shuffle(labelled)
    count = min(_MOST_WITHHELD, math.ceil(_WITHHELD * len(labelled)))
    return labelled[count:], labelled[:count]


def _optimise(model: Model, objective: Objective[Any], recipe: Recipe, minutes: float | None) -> int:
    """Return the step whose weights the model now has, which is 0 if none did better than the start."""
    with lone_worker(model, recipe, minutes) as worker:
        from kbexpand.training.loop import optimise  # DeepSpeed picks its device when it is imported.

        optimise(worker, objective, "fine-tuning")
    return worker.position.best_step
