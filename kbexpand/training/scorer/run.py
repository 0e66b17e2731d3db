"""The run that fits a scorer afresh on a collection: the differences, the networks, and the mention model.

A mention's features depend on the scorer's guesses at its document's other mentions. So a draft is fitted
first, on a few examples that an untrained scorer has guessed at, and the draft guesses at all the examples.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from kbexpand.linking.features.table import FEATURES
from kbexpand.model.scorer.mentions import MentionModel
from kbexpand.model.scorer.network import Scorer
from kbexpand.training.loop import optimise
from kbexpand.training.recipe import ScorerFit, ScorerRound
from kbexpand.training.scorer.collection import Collection, TaskSet
from kbexpand.training.scorer.differences import DifferenceObjective
from kbexpand.training.scorer.examples import Examples
from kbexpand.training.scorer.mentions import MentionObjective, SpanExamples, fitted_floors
from kbexpand.training.scorer.mixture import MOST_MENTIONS, mixture, span_mixture
from kbexpand.training.scorer.objectives import ScorerPretraining
from kbexpand.training.scorer.tasks import TaskLinker, first_mentions
from kbexpand.training.scorer.threshold import least_threshold
from kbexpand.training.worker import Step, Worker

_LEAST_SCALE = 0.2
"""Of a feature. One that is seldom on would else be huge where it is."""


def fit_on_collection(path: Path, settings: ScorerFit, worker: Worker) -> None:
    """Continue from the worker's position. The first worker leaves the model in the run's folder."""
    draft = Collection(path, is_draft=True)
    collection = Collection(path)
    steps = [
        partial(_train_differences, worker, collection, settings),
        partial(_make_examples, worker, draft, settings.draft_mentions),
        partial(_train_networks, worker, draft, settings, settings.draft),
        partial(_make_examples, worker, collection, MOST_MENTIONS),
        partial(_train_networks, worker, collection, settings, settings.networks),
        partial(_make_span_examples, worker, collection, settings),
        partial(_train_mentions, worker, collection, settings),
    ]
    worker.run([Step(1, step) for step in steps])


def _train_differences(worker: Worker, collection: Collection, settings: ScorerFit) -> None:
    """It leaves the model with an untrained scorer, which has the differences."""
    if worker.position.step == 0:
        worker.model.scorer = _untrained(settings, worker.recipe.seed)
    differences = worker.model.scorer.differences
    objective = DifferenceObjective(differences, settings.differences, worker.recipe, collection.name_pairs())
    optimise(worker, objective, "differences")


def _make_examples(worker: Worker, collection: Collection, mentions: int) -> None:
    """Keep the examples of about the first so many mentions of each set."""
    for listed, path in _without_examples(worker, collection, raw=False):
        model, snapshot = collection.open(listed.kb)
        model.scorer = worker.model.scorer
        tasks = first_mentions(collection.tasks(listed.name), mentions)
        Examples.joined(list(map(TaskLinker(model, snapshot).examples, tasks))).save(path)


def _train_networks(worker: Worker, collection: Collection, settings: ScorerFit, round_: ScorerRound) -> None:
    model = worker.model
    examples, folds, choosing = mixture(collection, settings.members)
    if worker.position.step == 0:
        differences = model.scorer.differences
        model.scorer = _untrained(settings, worker.recipe.seed)
        model.scorer.differences = differences
        drawn = np.random.default_rng(0).integers(len(examples.features), size=100_000)
        model.scorer.standardise_by(torch.from_numpy(examples.features[drawn]).float())
    optimise(worker, ScorerPretraining(model, examples, folds, worker.recipe, round_), "scorer")
    chosen = examples.take(np.flatnonzero(choosing))
    threshold = least_threshold(model.scorer, chosen, folds[choosing], settings.most_absent)
    model.scorer.threshold = torch.tensor(threshold)
    worker.note(stage="scorer", threshold=threshold)


def _make_span_examples(worker: Worker, collection: Collection, settings: ScorerFit) -> None:
    """A set is linked by the network that never saw its family, as a user's catalogue is."""
    scorer = worker.model.scorer
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(worker.recipe.seed)
        scorer.mentions = MentionModel(settings.members)
    for listed, path in _without_examples(worker, collection, raw=True):
        model, snapshot = collection.open(listed.kb)
        model.scorer = scorer
        if listed.family:
            model.scorer = scorer.member(collection.fold_of(listed.family, settings.members))
        linker = TaskLinker(model, snapshot)
        parts: list[SpanExamples] = []
        for task in collection.tasks(listed.name):
            parts += SpanExamples.of(model, linker.view(task), task.documents)
        SpanExamples.joined(parts).save(path)


def _train_mentions(worker: Worker, collection: Collection, settings: ScorerFit) -> None:
    scorer = worker.model.scorer
    examples, weights = span_mixture(collection, settings.members)
    if worker.position.step == 0:
        known = np.ma.masked_invalid(examples.features)
        scorer.mentions.means = torch.from_numpy(known.mean(axis=0).filled(0)).float()
        scorer.mentions.scales = torch.from_numpy(known.std(axis=0).filled(1)).float().clamp(min=_LEAST_SCALE)
    objective = MentionObjective(scorer.mentions, examples, weights, worker.recipe, settings.mentions)
    optimise(worker, objective, "mention model")
    floors = fitted_floors(scorer.mentions, examples, weights.max(axis=0), float(scorer.threshold))
    scorer.mentions.floors = floors
    worker.note(stage="mention model", floors=floors.tolist())


def _untrained(settings: ScorerFit, seed: int) -> Scorer:
    directions = {name: feature.direction for name, feature in FEATURES.items()}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Scorer(directions, settings.members).eval()


def _without_examples(worker: Worker, collection: Collection, raw: bool) -> Iterator[tuple[TaskSet, Path]]:
    """Yield this worker's share of the sets that have no examples yet, and then wait for the others."""
    sets = [listed for listed in collection.sets if listed.share and listed.raw == raw]
    for done, listed in islice(enumerate(sets, 1), worker.rank, None, worker.peers):
        if not collection.examples(listed).exists():
            yield listed, collection.examples(listed)
        worker.note(stage="span examples" if raw else "examples", done=done, of=len(sets))
    worker.gather(None)
