"""The run that fits a scorer afresh on a collection: the differences, the examples, and the networks.

A mention's features depend on the guesses at its document's other mentions. So a first scorer is fitted on a
sample in which nothing is guessed, and makes the guesses for the examples of the real one.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from kbexpand.model.features import DEFAULT_FEATURES
from kbexpand.model.scorer.differences import DifferenceModel
from kbexpand.model.scorer.network import Scorer
from kbexpand.training.loop import optimise
from kbexpand.training.recipe import ScorerFit
from kbexpand.training.scorer.collection import Collection, TaskSet
from kbexpand.training.scorer.differences import DifferenceObjective
from kbexpand.training.scorer.examples import Examples
from kbexpand.training.scorer.mixture import mixture
from kbexpand.training.scorer.objectives import ScorerPretraining
from kbexpand.training.scorer.tasks import Task, TaskLinker
from kbexpand.training.scorer.threshold import best_threshold
from kbexpand.training.worker import Step, Worker

_SAMPLE = 8
"""The first scorer learns from one in so many of the tasks, or of a large task's documents."""
_SURE_OF_NONE = 30.0
"""With this logit, a scorer finds no candidate likely, so that no mention tells anything of another."""


def fit_on_collection(path: Path, settings: ScorerFit, worker: Worker) -> None:
    """Continue from the worker's position. The first worker leaves the model in the run's folder."""
    collection = Collection(path)
    steps = [partial(_train_differences, worker, collection, settings)]
    for round_ in ("first", "final"):
        steps.append(partial(_make_examples, worker, collection, round_))
        steps.append(partial(_train_networks, worker, collection, round_, settings))
    worker.run([Step(1, step) for step in steps])


def _train_differences(worker: Worker, collection: Collection, settings: ScorerFit) -> None:
    """It leaves the model with a scorer that has the differences, and makes no guesses."""
    if worker.position.step == 0:
        worker.model.scorer = _blank_scorer(settings, DifferenceModel(), worker.recipe.seed)
        torch.nn.init.constant_(worker.model.scorer.none, _SURE_OF_NONE)
    differences = worker.model.scorer.differences
    assert differences is not None
    pairs = collection.name_pairs()
    optimise(
        worker, DifferenceObjective(differences, settings.differences, worker.recipe, pairs), "differences"
    )


def _make_examples(worker: Worker, collection: Collection, round_: str) -> None:
    sets = [listed for listed in collection.sets if listed.share]
    for done, listed in islice(enumerate(sets, 1), worker.rank, None, worker.peers):
        path = collection.examples(round_, listed)
        if not path.exists():
            _examples(collection, listed, worker.model.scorer, round_ == "first").save(path)
        worker.note(stage=f"{round_} examples", done=done, of=len(sets))
    worker.gather(None)


def _train_networks(worker: Worker, collection: Collection, round_: str, settings: ScorerFit) -> None:
    model = worker.model
    training = settings.first if round_ == "first" else settings.final
    examples, folds, choosing = mixture(collection, round_, settings.members, training.general_weight)
    if worker.position.step == 0:
        model.scorer = _blank_scorer(settings, model.scorer.differences, worker.recipe.seed)
        drawn = np.random.default_rng(0).integers(len(examples.features), size=100_000)
        sample = torch.from_numpy(examples.features[drawn][:, model.scorer.columns]).float()
        model.scorer.means = sample.mean(dim=0)
        model.scorer.scales = sample.std(dim=0).clamp(min=0.2)
        if training.start:
            model.scorer.start_from(Scorer.load(collection.path / training.start))
    objective = ScorerPretraining(model, examples, folds, worker.recipe, training)
    optimise(worker, objective, f"{round_} scorer")
    threshold = best_threshold(
        model.scorer, examples.take(np.flatnonzero(choosing)), folds[choosing], settings.recall_weight
    )
    model.scorer.threshold = torch.tensor(threshold)
    worker.note(stage=f"{round_} scorer", threshold=threshold)


def _blank_scorer(settings: ScorerFit, differences: DifferenceModel | None, seed: int) -> Scorer:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        scorer = Scorer(DEFAULT_FEATURES, settings.members)
    scorer.differences = differences
    return scorer.eval()


def _examples(collection: Collection, listed: TaskSet, guesser: Scorer, only_a_sample: bool) -> Examples:
    model, snapshot = collection.open(listed.kb)
    model.scorer = guesser
    linker = TaskLinker(model, snapshot)
    tasks = list(collection.tasks(listed.name))
    return Examples.joined([linker.examples(task) for task in (_sample(tasks) if only_a_sample else tasks)])


def _sample(tasks: Sequence[Task]) -> Iterator[Task]:
    if len(tasks) >= _SAMPLE:
        return iter(tasks[::_SAMPLE])
    return (task.model_copy(update={"documents": task.documents[::_SAMPLE]}) for task in tasks)
