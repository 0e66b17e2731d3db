"""A run on one worker: the stages of its kind of model, and then the scorer, the span model and the check."""

from collections.abc import Callable
from functools import cached_property
from itertools import chain

import numpy as np

from kbexpand.model.config import Kind
from kbexpand.model.inference import Inference
from kbexpand.sources.corpus import parse_entities
from kbexpand.training.adapter_objective import adapter_steps
from kbexpand.training.check import keep_unless_worse
from kbexpand.training.frequent import FrequentEntities
from kbexpand.training.loop import optimise
from kbexpand.training.material import KNOWN_ROWS
from kbexpand.training.paper_stages import paper_steps
from kbexpand.training.scorer.examples import Examples
from kbexpand.training.scorer.objectives import ScorerAdaptation
from kbexpand.training.scorer.pages import PageTasks
from kbexpand.training.scorer.tasks import TaskLinker
from kbexpand.training.spans.corpus import CorpusTexts, SpanAdaptation
from kbexpand.training.worker import Step, Worker

_STEPS: dict[Kind, Callable[[Worker, FrequentEntities], list[Step]]] = {
    "adapter": adapter_steps,
    "paper": paper_steps,
}
_FITTING = 0.15
"""The part of the scorer's time that is kept for fitting it, once its examples are made."""
_PAGES = 4
"""These many share a stand-in KB."""


class Run:
    """The training of a model on a corpus."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.model = worker.model
        self.recipe = worker.recipe
        self._frequent = FrequentEntities(worker.folder.table("frequent"))
        self._scorer_examples: Examples | None = None

    def train(self) -> None:
        """Continue from the worker's position. The first worker leaves the model in the run's folder."""
        folder = self.worker.folder
        steps = _STEPS[self.model.config.method.kind](self.worker, self._frequent)
        if folder.has("withheld"):
            steps.append(Step(self.recipe.scorer.share * (1 - _FITTING), self._make_scorer_examples))
            steps.append(Step(self.recipe.scorer.share * _FITTING, self._train_scorer))
        if folder.has("span-pages"):
            steps.append(Step(self.recipe.spans.share, self._train_spans))
        if folder.has("checked"):
            steps.append(Step(0, lambda: keep_unless_worse(self.worker, self._tasks)))
        self.worker.run(steps)

    @cached_property
    def _tasks(self) -> PageTasks:
        return PageTasks(self._frequent[:KNOWN_ROWS], parse_entities(self.worker.folder.table("rivals")))

    def _train_spans(self) -> None:
        worker = self.worker
        folder = worker.folder
        self.model.use_best_device().fast = True
        entities = chain(self._frequent[:KNOWN_ROWS], parse_entities(folder.table("span-entities")))
        texts = CorpusTexts(folder.table("span-pages").to_pylist(), entities, folder.source)
        optimise(worker, SpanAdaptation(self.model, self.recipe, texts, worker.position), "span model")
        self.model.fast = False
        worker.note(stage="span model", kept=self.model.own_spans is not None)

    def _make_scorer_examples(self) -> None:
        worker = self.worker
        pages = worker.folder.table("withheld").to_pylist()
        linker = TaskLinker(Inference(self.model.use_best_device()).for_linking)
        made: dict[int, Examples] = {}
        for number in range(worker.rank * _PAGES, len(pages), worker.peers * _PAGES):
            if worker.clock.used(worker.position, worker.shares) >= 1:
                break
            random = np.random.default_rng([self.recipe.seed, number])
            made[number] = linker.examples(self._tasks.varied(pages[number : number + _PAGES], random))
            worker.note(stage="scorer", done=min(len(pages), number + worker.peers * _PAGES), of=len(pages))
        for others in worker.gather(made):
            made |= others
        self._scorer_examples = Examples.joined([made[number] for number in sorted(made)])

    def _train_scorer(self) -> None:
        if self._scorer_examples is None:  # They are in no checkpoint.
            self._make_scorer_examples()
        if self._scorer_examples:
            optimise(self.worker, ScorerAdaptation(self.model, self._scorer_examples, self.recipe), "scorer")
