"""The stage of `train` that adapts the shipped span model to a corpus. The encoder stays as it is."""

import copy
from collections.abc import Sequence
from functools import cache
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kbexpand.model.base import Model
from kbexpand.model.spans.default import default_span_model
from kbexpand.model.spans.network import Reader, SpanModel
from kbexpand.store.view import View
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Recipe
from kbexpand.training.schedule import Position
from kbexpand.training.spans.corpus import CorpusTexts, Excerpt
from kbexpand.training.spans.labelled import Labelled
from kbexpand.training.spans.lessons import Lesson, LessonEncoder, batch_loss, found_in, span_f1s
from kbexpand.training.spans.variants import retyped

_TOLERANCE = 2.0
"""The points of F1 that finding names with no knowledge base may lose."""


class SpanObjective(Objective[Lesson]):
    part: SpanModel

    def __init__(self, model: Model, recipe: Recipe, texts: CorpusTexts, position: Position) -> None:
        self._shipped = [default_span_model(model.description.transformer).to(model.device)]
        start = copy.deepcopy(model.own_spans or self._shipped[0])
        start.reader = start.reader or _silent_reader(model.config.shape.width).to(model.device)
        super().__init__(start, recipe.spans, recipe, np.ones(len(texts.taught)))
        self._model, self._texts, self._position = [model], texts, position
        self._encode, self._labelled = LessonEncoder(model), cache(self._complete)
        self._dev = cache(self._dev_lessons)

    def _complete(self, excerpt: Excerpt) -> Labelled:
        """Its links, and what the shipped model finds beside them."""
        lesson = Lesson.of(Labelled(excerpt.text, []), excerpt.view)
        lesson = self._encode([lesson])[0] if self._shipped[0].reader else lesson
        offsets = lesson.input.units.offsets
        found = [(offsets[a, 0], offsets[b - 1, 1], p) for a, b, p in found_in(self._shipped[0], lesson)]
        return self._texts.completed(excerpt, found)

    def example(self, index: int, random: np.random.Generator) -> Lesson:
        """Half are read against the corpus's entities, and half, retyped, against a made-up catalogue."""
        excerpt, draw = self._texts.taught[index], Random(int(random.integers(2**32)))
        text, view = self._labelled(excerpt), excerpt.view
        if draw.random() < 0.5:
            text, view = self._texts.with_made_up_catalogue(text, draw)
            text = retyped(text, draw)
        return self._encode([Lesson.of(text, view)])[0]

    def labels(self, example: Lesson) -> int:
        return len(example.input.units)

    def forward(self, examples: Sequence[Lesson]) -> Tensor:
        return batch_loss(self.part, examples)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """A reader that starts from nothing has the rate of new weights."""
        stage, is_new = self.stage, self._shipped[0].reader is None
        rates = {False: stage.learning_rate, True: (is_new and stage.new_weights_rate) or stage.learning_rate}
        named = list(self.part.named_parameters())
        return [
            {"params": [p for name, p in named if name.startswith("reader.") == reads], "lr": rate}
            for reads, rate in rates.items()
        ]

    def _dev_lessons(self) -> tuple[list[Lesson], list[Lesson], float]:
        """The withheld texts with the corpus's entities and with none, and the least F1 allowed with none."""
        known = [Lesson.of(self._labelled(own), own.view) for own in self._texts.withheld]
        unknown = [
            Lesson.of(self._labelled(own).without_terms(), View.of([])) for own in self._texts.withheld
        ]
        known, unknown = self._encode(known), self._encode(unknown)
        return known, unknown, _f1(self._shipped[0], unknown) - _TOLERANCE

    def dev_loss(self) -> float:
        """One less the F1 on the withheld pages. A model that has forgotten unknown names gets the worst."""
        known, unknown, least = self._dev()
        self.eval()
        loss = 1 - _f1(self.part, known) / 100 if _f1(self.part, unknown) >= least else 1.0
        self.train()
        return loss

    def publish(self) -> None:
        """Until a step has done better than the shipped model, the model stores none of its own."""
        if self._position.step:
            self._model[0].keep_spans(copy.deepcopy(self.part).eval().cpu())


def _f1(model: SpanModel, lessons: Sequence[Lesson]) -> float:
    return span_f1s(model, lessons, [0.5])[0]


def _silent_reader(width: int) -> Reader:
    """It adds nothing at first, so the model starts as the shipped one is without a reader."""
    with torch.random.fork_rng(devices=[]):
        reader = Reader(width)
    for weight in reader.parameters():
        torch.nn.init.zeros_(weight)
    return reader
