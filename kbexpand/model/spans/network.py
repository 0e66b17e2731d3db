"""The span model: convolutions over a text's units, then a score for each span between likely edges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.batch import ranges, without_overlaps
from kbexpand.model.spans.inputs import MATCH_FEATURES, TOKEN_FITS, WORD_COUNTS, SpanInput
from kbexpand.model.spans.units import BREAK, HASHES, UNIT_FEATURES

LONGEST_SPAN = 24
"""In units."""
_WIDTH, _INNER_WIDTH, _HASH_WIDTH, _MATCH_WIDTH, _SPAN_WIDTH = 192, 256, 24, 96, 128
_LAYERS_READ = 3
_DILATIONS = (1, 2, 1, 4)
_POSSIBLE_EDGE = -3.5
"""Spans are scored only between edges with a higher logit, and where a name matches."""


@dataclass(frozen=True, eq=False)
class Scores:
    """Of several texts, whose units are numbered in one run."""

    edges: Tensor
    """[units, 2]: the logits that a mention begins with each, and that one ends with it."""
    spans: np.ndarray
    """[spans, 2], in order, end exclusive."""
    logits: Tensor
    """[spans]: that each is a mention."""


class Reader(nn.Module):
    """The weights that depend on the encoder."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.states = _WIDTH, nn.Linear(_LAYERS_READ * width, _WIDTH)
        self.token_fits, self.likeness = (
            _Features([TOKEN_FITS], _WIDTH),
            nn.Linear(3, _MATCH_WIDTH, bias=False),
        )

    def forward(self, layers: Sequence[Tensor]) -> Tensor:
        """[tokens, width]. An encoder's top layer serves whole sentences, so lower ones are read too."""
        read = [layers[max(0, len(layers) * (n + 1) // _LAYERS_READ - 1)] for n in range(_LAYERS_READ)]
        return self.states(torch.cat(read, dim=1).float())


class SpanModel(nn.Module):
    def __init__(self, encoder_width: int | None) -> None:
        """With no width, it goes by the units and the matches alone."""
        super().__init__()
        self.reader = Reader(encoder_width) if encoder_width else None
        self.units = _Features([*UNIT_FEATURES.values(), WORD_COUNTS], _WIDTH)
        self.hashes, self.spelling = _Features([HASHES], _HASH_WIDTH), nn.Linear(2 * _HASH_WIDTH, _WIDTH)
        self.matches = _Features(MATCH_FEATURES.values(), _MATCH_WIDTH)
        self.match_layer = nn.Sequential(nn.GELU(), nn.Linear(_MATCH_WIDTH, _MATCH_WIDTH), nn.GELU())
        self.match_to_units = nn.Linear(3 * _MATCH_WIDTH, _WIDTH, bias=False)
        self.match_to_span = nn.Linear(_MATCH_WIDTH, _SPAN_WIDTH, bias=False)
        self.layers, self.norm = nn.ModuleList(map(_Convolution, _DILATIONS)), nn.LayerNorm(_WIDTH)
        self.edges, self.span_parts = nn.Linear(_WIDTH, 2), nn.Linear(_WIDTH, 3 * _SPAN_WIDTH)
        self.lengths = _Features([LONGEST_SPAN + 1], _SPAN_WIDTH)
        self.score = nn.Sequential(nn.GELU(), nn.Linear(_SPAN_WIDTH, 64), nn.GELU(), nn.Linear(64, 1))
        self.dropout = nn.Dropout(0.0)

    def forward(self, texts: Sequence[SpanInput], labels: np.ndarray | None = None) -> Scores:
        """Either all the texts have a reading or none has. The edges of `labels` [n, 2] count as possible."""
        sizes = np.array([len(text.units) for text in texts])
        firsts = np.cumsum(sizes) - sizes
        matched = np.concatenate([t.matches.spans + first for t, first in zip(texts, firsts, strict=True)])
        states, matches = self._embed(texts)
        states = states + self.match_to_units(self._spread(matches, matched, len(states)))
        owners = self._tensor(np.repeat(np.arange(len(texts)), sizes))
        for layer in self.layers:
            states = layer(states, owners)
        edges = self.edges(states := self.norm(states)).float()
        possible = (edges > _POSSIBLE_EDGE).cpu().numpy()
        if labels is not None:
            possible[labels[:, 0], 0] = possible[labels[:, 1] - 1, 1] = True
        breaks = np.concatenate([text.units.gaps == BREAK for text in texts])
        breaks[firsts] = True
        spans, rows = np.unique(
            np.concatenate([matched, _between(possible, breaks)]), axis=0, return_inverse=True
        )
        return Scores(edges, spans, self._score(states, spans, matches, rows[: len(matched)]))

    def _embed(self, texts: Sequence[SpanInput]) -> tuple[Tensor, Tensor]:
        """Each unit and each match by itself."""
        features = [np.column_stack([text.units.features, text.matches.word_counts]) for text in texts]
        hashes = self.hashes(self._tensor(*(text.units.hashes.reshape(-1, 1) for text in texts)))
        states = self.units(self._tensor(*features)) + self.spelling(
            self.dropout(hashes.view(-1, 2 * _HASH_WIDTH))
        )
        matches = self.matches(self._tensor(*(text.matches.features for text in texts)))
        if (reader := self.reader) and (readings := [text.reading for text in texts if text.reading]):
            states = states + self.dropout(torch.cat([reading.states for reading in readings]).to(states))
            states = states + reader.token_fits(self._tensor(*(r.token_fits[:, None] for r in readings)))
            matches = matches + reader.likeness(
                4 * torch.cat([r.likeness for r in readings]).to(states.device)
            )
        return states, self.match_layer(matches).float()

    def _spread(self, matches: Tensor, spans: np.ndarray, units: int) -> Tensor:
        """For each unit, the sums of the matches that begin with it, that end with it, and that hold it."""
        lengths, each = spans[:, 1] - spans[:, 0], np.arange(len(spans))
        cells = self._tensor(3 * spans[:, 0], 3 * spans[:, 1] - 2, 3 * ranges(spans[:, 0], lengths) + 2)
        parts = matches.index_select(0, self._tensor(each, each, np.repeat(each, lengths)))
        return matches.new_zeros(3 * units, _MATCH_WIDTH).index_add(0, cells, parts).view(units, -1)

    def _score(self, states: Tensor, spans: np.ndarray, matches: Tensor, matched: np.ndarray) -> Tensor:
        """A span is its first unit, its last, the maximum over them all, its length, and its match."""
        first, last, each = self.span_parts(states).float().chunk(3, dim=1)
        starts, lengths = spans[:, 0], spans[:, 1] - spans[:, 0]
        members, bags = self._tensor(ranges(starts, lengths)), self._tensor(np.cumsum(lengths) - lengths)
        summed = F.embedding_bag(members, each.contiguous(), bags, mode="max")
        summed = summed + first.index_select(0, self._tensor(starts))
        summed = summed + last.index_select(0, self._tensor(spans[:, 1] - 1))
        summed = summed + self.lengths(self._tensor(lengths.clip(max=LONGEST_SPAN)[:, None]))
        summed = summed.index_add(0, self._tensor(matched), self.match_to_span(matches).float())
        return self.score(summed)[:, 0].float()

    def _tensor(self, *arrays: np.ndarray) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays, dtype=np.int64)).to(self.edges.weight.device)


def _between(possible: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """The spans from a possible start to a possible end that are not too long and cross no break."""
    (starts,), (lasts,), paragraphs = possible[:, 0].nonzero(), possible[:, 1].nonzero(), np.cumsum(breaks)
    limits = np.minimum(starts + LONGEST_SPAN, paragraphs.searchsorted(paragraphs[starts], "right"))
    counts = lasts.searchsorted(limits) - (firsts := lasts.searchsorted(starts))
    return np.stack([np.repeat(starts, counts), lasts[ranges(firsts, counts)] + 1], axis=1)


class _Features(nn.Module):
    """The sum of one embedding for each column's value."""

    def __init__(self, sizes: Iterable[int], width: int) -> None:
        super().__init__()
        self._ends = np.cumsum([0, *sizes]).tolist()
        self.weight = nn.Parameter(torch.empty(self._ends[-1], width).uniform_(-0.3, 0.3))

    def forward(self, values: Tensor) -> Tensor:
        return F.embedding_bag(values + values.new_tensor(self._ends[:-1]), self.weight, mode="sum")


class _Convolution(nn.Module):
    """Each unit reads itself and the two of its text that are `dilation` away."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation, self.norm = dilation, nn.LayerNorm(_WIDTH)
        self.up, self.down = nn.Linear(3 * _WIDTH, _INNER_WIDTH), nn.Linear(_INNER_WIDTH, _WIDTH)

    def forward(self, states: Tensor, owners: Tensor) -> Tensor:
        here = torch.arange(len(states), device=states.device)[:, None]
        near = here + here.new_tensor([-self.dilation, 0, self.dilation])
        inside = (
            F.pad(owners, (self.dilation, self.dilation), value=-1)[near + self.dilation] == owners[:, None]
        )
        padded = F.pad(
            self.norm(states), (0, 0, 0, 1)
        )  # What lies outside a text reads this last, empty row.
        read = padded.index_select(0, near.where(inside, len(states)).flatten()).view(len(states), -1)
        return states + self.down(F.gelu(self.up(read)))


def likeliest(spans: np.ndarray, probabilities: np.ndarray, least: float) -> list[tuple[int, int, float]]:
    """From left to right, the spans above `least` that overlap no likelier one, with their probabilities."""
    pairs = [(first, last) for first, last in spans.tolist()]
    order = np.argsort(-probabilities, kind="stable")[: np.count_nonzero(probabilities > least)]
    kept = without_overlaps(pairs, order.tolist())
    return sorted((*pairs[number], float(probabilities[number])) for number in kept)
