"""Running the span model over raw texts of any number and length."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from kbexpand.linking.name_matching import Name, NameMatcher
from kbexpand.linking.sentences import Sentences
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.model.precision import half_precision
from kbexpand.model.spans.inputs import SpanInput
from kbexpand.model.spans.network import likeliest
from kbexpand.model.spans.units import Units
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.store.view import View

_UNITS = 1024
"""Scored at once."""
_MARGIN = 64
"""A longer text is read in windows that overlap by this much, which is further than the model sees."""


@dataclass(frozen=True, eq=False)
class _Text:
    units: Units
    spans: list[np.ndarray] = field(default_factory=lambda: [np.empty((0, 2), int)])
    probabilities: list[np.ndarray] = field(default_factory=lambda: [np.empty(0)])
    """These two grow with each window that is scored."""


@dataclass(frozen=True, eq=False)
class _Window:
    text: _Text
    input: SpanInput
    first: int
    """Its first unit in the text."""
    own: range
    """The units of the text whose spans it scores. The others are only read."""


@torch.no_grad()
def find_spans(
    model: Model, view: View, texts: Sequence[str], sentences: Sequence[Sentences], least: float
) -> list[dict[Span, float]]:
    """For each text, from left to right, spans that do not overlap and are likelier than `least`."""
    matcher, opened = NameMatcher(view), [_Text(Units.of(text)) for text in texts]
    windows = (
        window
        for text, own, read in zip(texts, opened, sentences, strict=True)
        for window in _windows(model, view, matcher, text, own, read)
    )
    for batch in _batches(windows):
        stop_if_abandoned()
        _score(model, batch)
    return [
        {
            (int(own.units.offsets[first, 0]), int(own.units.offsets[last - 1, 1])): probability
            for first, last, probability in likeliest(
                np.vstack(own.spans), np.hstack(own.probabilities), least
            )
        }
        for own in opened
    ]


def _windows(
    model: Model, view: View, matcher: NameMatcher, text: str, own: _Text, sentences: Sentences
) -> Iterator[_Window]:
    (everywhere, compared), encoded = matcher.find(text, own.units), sentences.encoded()
    for start in range(0, len(own.units), _UNITS):
        part = slice(max(0, start - _MARGIN), start + _UNITS + _MARGIN)
        units, (matches, numbers), reading = own.units[part], everywhere.within(part), None
        if encoded:
            owners = np.repeat(np.arange(len(numbers)), [len(compared[number]) for number in numbers])
            meanings = [_meaning(view, name) for number in numbers for name in compared[number]]
            entities = torch.from_numpy(np.array(meanings, np.float32).reshape(-1, model.config.shape.width))
            reading = encoded.reading(units, matches, owners, entities, model.description.head)
        yield _Window(own, SpanInput(units, matches, reading), part.start, range(start, start + _UNITS))


def _meaning(view: View, name: Name) -> np.ndarray:
    """Its entity's embedding, of any length. An alias may be nothing like that, so it has its own."""
    shard, row = view.parts[name.address.part].shard, name.address.row
    if name.number:
        return shard.name_table.embeddings.codes[shard.name_table.starts[row] + name.number]
    return shard.vectors[row, 0]


def _batches(windows: Iterable[_Window]) -> Iterator[list[_Window]]:
    batch, size = [], 0
    for window in windows:
        batch.append(window)
        if (size := size + len(window.input.units)) >= _UNITS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _score(model: Model, windows: Sequence[_Window]) -> None:
    with half_precision(model.device, model.fast):
        scores = model.spans([window.input for window in windows])
    probabilities, offset = scores.logits.sigmoid().cpu().numpy(), 0
    for window in windows:
        spans, length = scores.spans - offset + window.first, len(window.input.units)
        kept = (spans[:, 0] >= window.own.start) & (spans[:, 0] < min(window.own.stop, window.first + length))
        window.text.spans.append(spans[kept])
        window.text.probabilities.append(probabilities[kept])
        offset += length
