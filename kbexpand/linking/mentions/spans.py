"""Running the span model over raw texts of any number and length."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from kbexpand.linking.mentions.name_matching import Match, Name, NameMatcher
from kbexpand.linking.sentences import Sentences
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.model.precision import half_precision
from kbexpand.model.spans.inputs import Matches, SpanInput
from kbexpand.model.spans.units import Units
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.store.view import View

_UNITS = 1024
"""Scored at once."""
_MARGIN = 64
"""A longer text is read in windows that overlap by this much, which is further than the model sees."""


@dataclass(frozen=True, eq=False)
class RawText:
    """A text with the knowledge base's names in it. Its spans are of units, end exclusive."""

    text: str
    sentences: Sentences
    matcher: NameMatcher
    units: Units
    matches: Matches
    matched: list[Match]
    """What each of `matches` matched."""
    logits: dict[Span, float] = field(default_factory=dict)
    """The span model's logit for each span that it scored. `score_spans` fills it."""
    vectors: dict[Span, Tensor] = field(default_factory=dict)
    """What its heads read of each, if it has a head for types."""
    given: list[Span] = field(default_factory=list)
    """Spans that are scored however unlikely they are."""

    @classmethod
    def of(cls, text: str, sentences: Sentences, matcher: NameMatcher) -> "RawText":
        """Return a text that is not scored yet."""
        units = Units.of(text)
        return cls(text, sentences, matcher, units, *matcher.find(text, units))

    def characters(self, span: Span) -> Span:
        """Return where a span of units starts and ends in the text."""
        first, end = span
        return int(self.units.offsets[first, 0]), int(self.units.offsets[end - 1, 1])


@dataclass(frozen=True, eq=False)
class _Window:
    text: RawText
    input: SpanInput
    first: int
    """Its first unit in the text."""
    scored: range
    """The units of the text whose spans it scores. The others are only read."""


@torch.no_grad()
def score_spans(model: Model, view: View, texts: Sequence[RawText]) -> None:
    """Give each text the span model's logits."""
    windows = (window for text in texts for window in _windows(model, view, text))
    for batch in _batches(windows):
        stop_if_abandoned()
        _score(model, batch)


def _windows(model: Model, view: View, text: RawText) -> Iterator[_Window]:
    encoded = text.sentences.encoded()
    for start in range(0, len(text.units), _UNITS):
        part = slice(max(0, start - _MARGIN), start + _UNITS + _MARGIN)
        units = text.units[part]
        matches, numbers = text.matches.within(part)
        reading = None
        if encoded:
            compared = [text.matched[number].uncounted for number in numbers]
            owners = np.repeat(np.arange(len(numbers)), list(map(len, compared)))
            meanings = [_meaning(view, name) for names in compared for name in names]
            entities = torch.from_numpy(np.array(meanings, np.float32).reshape(-1, model.config.shape.width))
            reading = encoded.reading(units, matches, owners, entities, model.description.head)
        yield _Window(text, SpanInput(units, matches, reading), part.start, range(start, start + _UNITS))


def _meaning(view: View, name: Name) -> np.ndarray:
    """Its entity's embedding, of any length. An alias may be nothing like that, so it has its own."""
    shard = view.parts[name.address.part].shard
    row = name.address.row
    if name.number:
        return shard.name_table.embeddings.codes[shard.name_table.starts[row] + name.number]
    return shard.vectors[row, 0]


def _batches(windows: Iterable[_Window]) -> Iterator[list[_Window]]:
    batch = []
    size = 0
    for window in windows:
        batch.append(window)
        size += len(window.input.units)
        if size >= _UNITS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _score(model: Model, windows: Sequence[_Window]) -> None:
    offsets = np.cumsum([0, *(len(window.input.units) for window in windows)]).tolist()
    given = [
        (first + offset - window.first, end + offset - window.first)
        for window, offset in zip(windows, offsets, strict=False)
        for first, end in window.text.given
        if first in window.scored
    ]
    with half_precision(model.device, model.fast):
        scores = model.spans([window.input for window in windows], np.array(given, int).reshape(-1, 2))
    logits = scores.logits.cpu().numpy()
    for window, offset in zip(windows, offsets, strict=False):
        spans = scores.spans + window.first - offset
        stop = min(window.scored.stop, window.first + len(window.input.units))
        kept = np.flatnonzero((spans[:, 0] >= window.scored.start) & (spans[:, 0] < stop))
        keys = [(first, end) for first, end in spans[kept].tolist()]
        window.text.logits.update(zip(keys, logits[kept].tolist(), strict=True))
        if model.spans.types:
            window.text.vectors.update(zip(keys, scores.vectors[kept.tolist()], strict=True))
