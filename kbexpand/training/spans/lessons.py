"""What a labelled text teaches the span model, how several make a batch, and the loss on it.

`train` and the recipe of the shipped model both learn from these.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from kbexpand.linking.mentions.name_matching import NameMatcher
from kbexpand.linking.sentences import read_sentences
from kbexpand.model.base import Model
from kbexpand.model.passages import description_passages
from kbexpand.model.spans.inputs import Encoded, Reading, SpanInput
from kbexpand.model.spans.network import LONGEST_SPAN, Reader, SpanModel, likeliest
from kbexpand.model.spans.units import Units
from kbexpand.records.core import Document
from kbexpand.store.view import View
from kbexpand.training.spans.labelled import UNSURE, Labelled

_EDGES_WEIGHT = 0.5
_TEXTS = 256
"""Encoded at once."""
_SMALL = torch.float8_e4m3fn
LEAST_FOUND = 0.25


@dataclass(frozen=True, eq=False)
class Targets:
    mentions: np.ndarray
    """[mentions, 2]: the units of each, end exclusive."""
    unsure: np.ndarray
    """[units]: those that nothing is learnt from."""

    @classmethod
    def of(cls, text: Labelled, units: Units) -> "Targets":
        """A label that cuts a unit, or is longer than the model's spans, counts as unsure."""
        (starts, ends), mentions, unsure = units.offsets.T, [], np.zeros(len(units), bool)
        for label in text.labels:
            first, last = ends.searchsorted(label.start, "right"), starts.searchsorted(label.end)
            fits = 0 < last - first <= LONGEST_SPAN and (starts[first], ends[last - 1]) == label[:2]
            if fits and label.kind != UNSURE:
                mentions.append((first, last))
            else:
                unsure[first:last] = True
        return cls(np.array(mentions, np.int32).reshape(-1, 2), unsure)


@dataclass(frozen=True, eq=False)
class Lesson:
    text: str
    input: SpanInput
    """Its reading, once it has one, is of the encoder's own layers, which no span model's reader has seen."""
    targets: Targets
    compared: list[tuple[int, str]]
    """Some matches, by number, each with the text of an entity to compare it with."""

    @staticmethod
    def of(text: Labelled, view: View, matcher: NameMatcher | None = None) -> "Lesson":
        """An entity's id in this view is the text that its embedding is to be made from."""
        units = Units.of(text.text)
        matches, matched = (matcher or NameMatcher(view)).find(text.text, units)
        about = [
            (number, view.fact(name.address, "id"))
            for number, match in enumerate(matched)
            for name in match.uncounted
        ]
        return Lesson(text.text, SpanInput(units, matches, None), Targets.of(text, units), about)


AnyLesson = TypeVar("AnyLesson", bound=Lesson)


class LessonEncoder:
    """Gives lessons their readings by a model's description encoder, which is not trained with them."""

    def __init__(self, model: Model) -> None:
        self._model, self._embeddings = model, dict[str, Tensor]()
        with torch.device("meta"):  # This reader passes on the layers as they are.
            self._keeping_all = keeping = Reader(model.config.shape.width)
        keeping.width = keeping.states.in_features
        keeping.set_submodule("states", torch.nn.Identity())

    @torch.no_grad()
    def __call__(self, lessons: Sequence[AnyLesson]) -> list[AnyLesson]:
        model, encoded = self._model, []
        new = sorted(
            {text for lesson in lessons for _, text in lesson.compared if text not in self._embeddings}
        )
        passages = description_passages(new, model.tokenizer, model.config.method)
        self._embeddings.update(zip(new, model.description.estimate(passages), strict=True))
        for batch in (lessons[start : start + _TEXTS] for start in range(0, len(lessons), _TEXTS)):
            read = read_sentences(model, [Document(text=lesson.text) for lesson in batch], self._keeping_all)
            encoded += [self._read(x, sentences.encoded()) for x, sentences in zip(batch, read, strict=True)]
        return encoded

    def _read(self, lesson: AnyLesson, encoded: Encoded | None) -> AnyLesson:
        """Each state is kept in one byte, so that all the lessons of a recipe fit in memory."""
        assert encoded is not None
        owners, own = np.array([number for number, _ in lesson.compared], np.int64), lesson.input
        vectors = [self._embeddings[text] for _, text in lesson.compared]
        entities = torch.stack(vectors) if vectors else torch.empty(0, self._model.config.shape.width)
        read = encoded.reading(own.units, own.matches, owners, entities, self._model.description.head)
        small = read.states.clamp(torch.finfo(_SMALL).min, torch.finfo(_SMALL).max).to(_SMALL)
        return replace(lesson, input=replace(own, reading=replace(read, states=small.view(torch.uint8))))


def _batch(lessons: Sequence[Lesson], reader: Reader | None) -> list[SpanInput]:
    """The lessons as a span model with this reader is given them."""
    inputs = [lesson.input for lesson in lessons]
    if reader is None:
        return [replace(own, reading=None) for own in inputs]
    readings, device = [own.reading for own in inputs if own.reading], reader.likeness.weight.device
    small = torch.cat([reading.states for reading in readings]).to(device).view(_SMALL)
    wide = torch.bfloat16 if torch.is_autocast_enabled(device.type) else torch.float32
    states = reader.states(small.to(wide)).split([len(own.units) for own in inputs])
    return [
        replace(own, reading=Reading(read, reading.token_fits, reading.likeness))
        for own, reading, read in zip(inputs, readings, states, strict=True)
    ]


def batch_loss(model: SpanModel, lessons: Sequence[Lesson]) -> Tensor:
    return span_loss(model, _batch(lessons, model.reader), [lesson.targets for lesson in lessons])


@torch.no_grad()
def found_in(model: SpanModel, lesson: Lesson) -> list[tuple[int, int, float]]:
    """The units and the probability of each span that the model finds, doubtful ones included."""
    scores = model(_batch([lesson], model.reader))
    return likeliest(scores.spans, scores.logits.sigmoid().cpu().numpy(), LEAST_FOUND)


def span_f1s(model: SpanModel, lessons: Sequence[Lesson], thresholds: Sequence[float]) -> list[float]:
    """Span F1 at each threshold, from 0 to 100. A span that touches an unsure unit does not count."""
    rows, wanted = [], 0
    for lesson in lessons:
        right, unsure = set(map(tuple, lesson.targets.mentions.tolist())), lesson.targets.unsure
        rows += [(p, (a, b) in right) for a, b, p in found_in(model, lesson) if not unsure[a:b].any()]
        wanted += len(right)
    odds, hits = np.array(rows).reshape(-1, 2).T
    return [float(200 * hits[odds > t].sum() / max(1, (odds > t).sum() + wanted)) for t in thresholds]


def span_loss(model: SpanModel, texts: Sequence[SpanInput], targets: Sequence[Targets]) -> Tensor:
    """The sum of the cross entropies of each scored span, and of each unit's two edges."""
    firsts = np.cumsum([0, *(len(text.units) for text in texts)])
    mentions = np.concatenate([own.mentions + first for own, first in zip(targets, firsts, strict=False)])
    unsure, scores = np.concatenate([own.unsure for own in targets]), model(texts, mentions)
    edges, touched = np.zeros((len(unsure), 2), bool), np.cumsum(np.append(0, unsure))
    edges[mentions[:, 0], 0] = edges[mentions[:, 1] - 1, 1] = True
    keys = [len(unsure) + 1, 1]
    right, counted = np.isin(scores.spans @ keys, mentions @ keys), np.diff(touched[scores.spans])[:, 0] == 0
    return _surprise(scores.logits, right, counted) + _EDGES_WEIGHT * _surprise(
        scores.edges, edges, ~unsure[:, None]
    )


def _surprise(logits: Tensor, right: np.ndarray, counted: np.ndarray) -> Tensor:
    answers, weights = (torch.from_numpy(array).to(logits) for array in (right, counted))
    return F.binary_cross_entropy_with_logits(logits, answers, weights, reduction="sum")
