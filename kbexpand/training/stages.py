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
from kbexpand.training.frequent import Frequent
from kbexpand.training.loop import optimise
from kbexpand.training.material import KNOWN_ROWS
from kbexpand.training.paper_stages import paper_steps
from kbexpand.training.scorer_examples import Example, ExampleMaker
from kbexpand.training.scorer_fit import adapt_scorer
from kbexpand.training.spans.corpus import CorpusTexts
from kbexpand.training.spans.objective import SpanObjective
from kbexpand.training.worker import Step, Worker

_STEPS: dict[Kind, Callable[[Worker, Frequent], list[Step]]] = {
    "adapter": adapter_steps,
    "paper": paper_steps,
}
_FITTING = 0.08
"""The part of the scorer's time that is kept for fitting it, once its examples are made."""
_PAGES = 4
"""These many share a stand-in KB."""


class Run:
    """The training of a model on a corpus."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.model = worker.model
        self.recipe = worker.recipe
        self._frequent = Frequent(worker.folder.table("frequent"))

    def train(self) -> None:
        """Continue from the worker's position. The first worker leaves the model in the run's folder."""
        folder = self.worker.folder
        steps = _STEPS[self.model.config.method.kind](self.worker, self._frequent)
        if folder.has("withheld"):
            steps.append(Step(self.recipe.scorer.share, self._train_scorer))
        if folder.has("span-pages"):
            steps.append(Step(self.recipe.spans.share, self._train_spans))
        if folder.has("checked"):
            steps.append(Step(0, lambda: keep_unless_worse(self.worker, self._maker)))
        self.worker.run(steps)

    @cached_property
    def _maker(self) -> ExampleMaker:
        linker = Inference(self.model.use_best_device()).for_linking
        rivals = parse_entities(self.worker.folder.table("rivals"))
        return ExampleMaker(linker, self._frequent[:KNOWN_ROWS], rivals)

    def _train_spans(self) -> None:
        worker = self.worker
        folder = worker.folder
        self.model.use_best_device().fast = True
        entities = chain(self._frequent[:KNOWN_ROWS], parse_entities(folder.table("span-entities")))
        texts = CorpusTexts(folder.table("span-pages").to_pylist(), entities, folder.source)
        optimise(worker, SpanObjective(self.model, self.recipe, texts, worker.position), "span model")
        self.model.fast = False
        worker.note(stage="span model", kept=self.model.own_spans is not None)

    def _train_scorer(self) -> None:
        worker = self.worker
        pages = worker.folder.table("withheld").to_pylist()
        made: dict[int, list[Example]] = {}
        for number in range(worker.rank * _PAGES, len(pages), worker.peers * _PAGES):
            if worker.clock.used(worker.position, worker.shares) >= 1 - _FITTING:
                break
            random = np.random.default_rng([self.recipe.seed, number])
            made[number] = self._maker.examples(pages[number : number + _PAGES], random)
            worker.note(stage="scorer", done=min(len(pages), number + worker.peers * _PAGES), of=len(pages))
        for others in worker.gather(made):
            made |= others
        examples = [example for number in sorted(made) for example in made[number]]
        if examples and worker.rank == 0:
            self.model.scorer, loss = adapt_scorer(self.model.scorer, examples, self.recipe.seed)
            worker.note(stage="scorer", examples=len(examples), loss=loss)
