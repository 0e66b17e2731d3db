"""A run on one worker: B′, the ED model and the encoders (or an adapter), the scorer, and the span model."""

import copy
from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
import torch

from kbexpand.model.inference import Inference
from kbexpand.sources.corpus import parse_entities
from kbexpand.training.adapter_objective import AdapterObjective
from kbexpand.training.ed_objective import EDObjective
from kbexpand.training.encoder_objective import EncoderObjective
from kbexpand.training.first_rows import start_rows
from kbexpand.training.frequent import Frequent
from kbexpand.training.loop import optimise
from kbexpand.training.material import KNOWN_ROWS
from kbexpand.training.recipe import EDStage
from kbexpand.training.schedule import Position
from kbexpand.training.scorer_examples import Example, ExampleMaker
from kbexpand.training.scorer_fit import adapt_scorer
from kbexpand.training.spans.corpus import CorpusTexts
from kbexpand.training.spans.objective import SpanObjective
from kbexpand.training.worker import Worker

_FITTING = 0.08
"""The part of the scorer's time that is kept for fitting it, once its examples are made."""
_PAGES = 4
"""These many share a stand-in KB."""


class Run:
    def __init__(self, worker: Worker) -> None:
        self.worker, self.model, self.recipe = worker, worker.model, worker.recipe
        self._frequent = Frequent(worker.folder.table("frequent"))

    @property
    def frequent(self) -> Frequent:
        return self._frequent[: len(self.model.rows)]

    def train(self) -> None:
        """Continue from the worker's position. The first worker leaves the model in the run's folder."""
        worker, recipe = self.worker, self.recipe
        stages: list[tuple[float, Callable[[], None]]] = [
            (recipe.rows_share, partial(start_rows, worker, self._frequent)),
            *((stage.share, partial(self._pretrain, stage)) for stage in recipe.pretraining.stages),
            (recipe.description.share, partial(self._train_encoder, "description")),
            (recipe.hyperlink.share, partial(self._train_encoder, "hyperlink")),
        ]
        if self.model.adapter:  # It needs no B′, and learns for both encoders at once.
            stages = [(stage.share, partial(self._adapt, stage)) for stage in recipe.pretraining.stages]
        if worker.folder.has("withheld"):
            stages.append((recipe.scorer.share, self._train_scorer))
        if worker.folder.has("span-pages"):
            stages.append((recipe.spans.share, self._train_spans))
        worker.shares = [share for share, _ in stages]
        for number in range(worker.position.stage, len(stages)):
            if worker.position.step == 0:
                worker.position = Position(stage=number, stage_began=worker.clock.spent)
            stages[number][1]()
            worker.position = Position(stage=number + 1)
            if number + 1 < len(stages):
                worker.checkpoint()
        worker.finish()

    def _adapt(self, stage: EDStage) -> None:
        model, windows = self.model.use_best_device(), self.worker.folder.table("windows")
        optimise(
            self.worker, AdapterObjective(model, stage, self.recipe, windows, self._frequent), "ED model"
        )
        if self.worker.position.step:
            model.mark_trained(only_adapted=True)

    def _pretrain(self, stage: EDStage) -> None:
        windows = self.worker.folder.table("windows")
        optimise(self.worker, EDObjective(self.model, stage, self.recipe, windows, self.frequent), "ED model")
        if self.worker.position.step:
            self.model.mark_trained()
        if stage is self.recipe.pretraining.stages[-1]:  # The namesakes get estimated rows, like any other.
            kept = slice(self.recipe.rows)
            self.model.rows, self.model.row_keys = self.model.rows[kept], self.model.row_keys[kept]

    def _train_encoder(self, name: str) -> None:
        # An encoder starts as a copy of the trained ED model, unless it is the function that made B′.
        encoder, warm = getattr(self.model, name), self.recipe.method.warm_rows
        if self.worker.position.step == 0 and not (name == "description" and warm):
            weights = copy.deepcopy(self.model.ed.transformer.state_dict())
            encoder.transformer.load_state_dict(weights, assign=True)
            if not warm:
                # Learned rows are far shorter than the transformer's outputs. A head that did not start at
                # their mean would first teach the transformer to say the same of every entity.
                head = {"weight": torch.zeros_like(encoder.head.weight), "bias": self.model.rows.mean(dim=0)}
                encoder.head.load_state_dict(head, assign=True)
        objective = EncoderObjective(self.model, name, self.recipe, self.frequent)
        optimise(self.worker, objective, f"{name} encoder")

    def _train_spans(self) -> None:
        worker, folder = self.worker, self.worker.folder
        self.model.use_best_device().ed.transformer.fast = True
        entities = chain(self._frequent[:KNOWN_ROWS], parse_entities(folder.table("span-entities")))
        texts = CorpusTexts(folder.table("span-pages").to_pylist(), entities, folder.source)
        optimise(worker, SpanObjective(self.model, self.recipe, texts, worker.position), "span model")
        worker.note(stage="span model", kept=self.model.own_spans is not None)

    def _train_scorer(self) -> None:
        worker, pages = self.worker, self.worker.folder.table("withheld").to_pylist()
        rivals = parse_entities(worker.folder.table("rivals"))
        self.model.ed.transformer.fast = True
        model = self.model.use_best_device()
        model = Inference(model).for_linking if model.adapter else model
        maker = ExampleMaker(model, self._frequent[:KNOWN_ROWS], rivals)
        made: dict[int, list[Example]] = {}
        for number in range(worker.rank * _PAGES, len(pages), worker.peers * _PAGES):
            if worker.clock.used(worker.position, worker.shares) >= 1 - _FITTING:
                break
            random = np.random.default_rng([self.recipe.seed, number])
            made[number] = maker.examples(pages[number : number + _PAGES], random)
            worker.note(stage="scorer", done=min(len(pages), number + worker.peers * _PAGES), of=len(pages))
        for others in worker.gather(made):
            made |= others
        examples = [example for number in sorted(made) for example in made[number]]
        if examples and worker.rank == 0:
            self.model.scorer, loss = adapt_scorer(self.model.scorer, examples, self.recipe.seed)
            worker.note(stage="scorer", examples=len(examples), loss=loss)
