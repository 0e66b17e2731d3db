"""The span model: convolutions over a text's units, then a vector for each span between likely edges.

From that vector, one head says whether the span is a mention. A model may have two more: one for the type of
a place, and one for coreference.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.batch import ranges
from kbexpand.model.spans.coreference import Ranker
from kbexpand.model.spans.inputs import MATCH_FEATURES, TOKEN_FITS, WORD_FEATURES, SpanInput
from kbexpand.model.spans.units import BREAK, HASHES, UNIT_FEATURES
from kbexpand.records.mention_types import OTHER, TYPES

CLASSES = (OTHER, *TYPES)
"""What a mention may be. Stored models depend on their order."""
LONGEST_SPAN = 24
"""In units."""
_WIDTH = 192
_INNER_WIDTH = 256
_HASH_WIDTH = 24
_MATCH_WIDTH = 96
_SPAN_WIDTH = 128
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
    vectors: Tensor
    """[spans, width]: what the heads read."""


class Reader(nn.Module):
    """The weights that depend on the encoder."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = _WIDTH
        self.states = nn.Linear(_LAYERS_READ * width, _WIDTH)
        self.token_fits = _Features([TOKEN_FITS], _WIDTH)
        self.likeness = nn.Linear(3, _MATCH_WIDTH, bias=False)

    def forward(self, layers: Sequence[Tensor]) -> Tensor:
        """[tokens, width]. An encoder's top layer serves whole sentences, so lower ones are read too."""
        read = [layers[max(0, len(layers) * (n + 1) // _LAYERS_READ - 1)] for n in range(_LAYERS_READ)]
        return self.states(torch.cat(read, dim=1).float())


class SpanModel(nn.Module):
    """It finds the mentions in a text, given where the knowledge base's names match."""

    def __init__(self, encoder_width: int | None) -> None:
        """With no width, it goes by the units and the matches alone."""
        super().__init__()
        self.reader = Reader(encoder_width) if encoder_width else None
        self.units = _Features([*UNIT_FEATURES.values(), *WORD_FEATURES.values()], _WIDTH)
        self.hashes = _Features([HASHES], _HASH_WIDTH)
        self.spelling = nn.Linear(2 * _HASH_WIDTH, _WIDTH)
        self.matches = _Features(MATCH_FEATURES.values(), _MATCH_WIDTH)
        self.match_layer = nn.Sequential(nn.GELU(), nn.Linear(_MATCH_WIDTH, _MATCH_WIDTH), nn.GELU())
        self.match_to_units = nn.Linear(3 * _MATCH_WIDTH, _WIDTH, bias=False)
        self.match_to_span = nn.Linear(_MATCH_WIDTH, _SPAN_WIDTH, bias=False)
        self.layers = nn.ModuleList(map(_Convolution, _DILATIONS))
        self.norm = nn.LayerNorm(_WIDTH)
        self.edges = nn.Linear(_WIDTH, 2)
        self.span_parts = nn.Linear(_WIDTH, 3 * _SPAN_WIDTH)
        self.lengths = _Features([LONGEST_SPAN + 1], _SPAN_WIDTH)
        self.score = _head(64, 1)
        self.dropout = nn.Dropout(0.0)
        self.types: nn.Module | None = None
        """From a mention's vector to the logits of `CLASSES`."""
        self.coreference: Ranker | None = None

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        """Return the model that has this `state_dict`, with just the reader and the heads that it holds."""
        reader = state.get("reader.states.weight")
        with torch.device("meta"):
            model = cls(None if reader is None else reader.shape[1] // _LAYERS_READ)
            if "types.1.weight" in state:
                model.add_types()
            if "coreference.pair.weight" in state:
                model.add_coreference()
        model.load_state_dict(state, assign=True)
        return model.float().eval()

    def add_reader(self, encoder_width: int) -> None:
        """Add a reader unless it has one. That adds nothing at first, so the model finds what it found."""
        if self.reader is None:
            with torch.random.fork_rng(devices=[]):
                self.reader = Reader(encoder_width)
            for weight in self.reader.parameters():
                nn.init.zeros_(weight)

    def add_types(self) -> None:
        """Add an untrained head for types, unless it has one."""
        self.types = self.types or _head(_SPAN_WIDTH, len(CLASSES))

    def add_coreference(self) -> None:
        """Add an untrained head for coreference, unless it has one."""
        self.coreference = self.coreference or Ranker(_SPAN_WIDTH)

    def forward(self, texts: Sequence[SpanInput], given: np.ndarray | None = None) -> Scores:
        """Score the likely spans, and those that are `given` [n, 2]. All texts have a reading, or none."""
        given = np.empty((0, 2), int) if given is None else given
        sizes = np.array([len(text.units) for text in texts])
        firsts = np.cumsum(sizes) - sizes
        matched = np.concatenate([t.matches.spans + first for t, first in zip(texts, firsts, strict=True)])
        states, matches = self._embed(texts)
        states = states + self.match_to_units(self._spread(matches, matched, len(states)))
        owners = self._tensor(np.repeat(np.arange(len(texts)), sizes))
        for layer in self.layers:
            states = layer(states, owners)
        states = self.norm(states)
        edges = self.edges(states).float()
        possible = (edges > _POSSIBLE_EDGE).cpu().numpy()
        possible[given[:, 0], 0] = True
        possible[given[:, 1] - 1, 1] = True
        breaks = np.concatenate([text.units.gaps == BREAK for text in texts])
        breaks[firsts] = True
        proposed = np.concatenate([matched, given, _between(possible, breaks)])
        spans, rows = np.unique(proposed, axis=0, return_inverse=True)
        vectors = self._vectors(states, spans, matches, rows[: len(matched)])
        return Scores(edges, spans, self.score(vectors)[:, 0].float(), vectors)

    @torch.no_grad()
    def place_types(self, vectors: Tensor) -> list[str | None]:
        """Return the likeliest type of each mention that is likelier a place than not, and else None."""
        if self.types is None:
            return [None] * len(vectors)
        probabilities = self.types(vectors).float().softmax(dim=1)[:, 1:].cpu().numpy()
        return [TYPES[row.argmax()] if row.sum() > 0.5 else None for row in probabilities]

    def _embed(self, texts: Sequence[SpanInput]) -> tuple[Tensor, Tensor]:
        """Each unit and each match by itself."""
        features = [np.column_stack([text.units.features, text.matches.words]) for text in texts]
        hashes = self.hashes(self._tensor(*(text.units.hashes.reshape(-1, 1) for text in texts)))
        spelling = self.spelling(self.dropout(hashes.view(-1, 2 * _HASH_WIDTH)))
        states = self.units(self._tensor(*features)) + spelling
        matches = self.matches(self._tensor(*(text.matches.features for text in texts)))
        readings = [text.reading for text in texts if text.reading]
        if self.reader and readings:
            read = torch.cat([reading.states for reading in readings]).to(states)
            fits = self._tensor(*(reading.token_fits[:, None] for reading in readings))
            states = states + self.dropout(read) + self.reader.token_fits(fits)
            likeness = torch.cat([reading.likeness for reading in readings]).to(states.device)
            matches = matches + self.reader.likeness(4 * likeness)
        return states, self.match_layer(matches).float()

    def _spread(self, matches: Tensor, spans: np.ndarray, units: int) -> Tensor:
        """For each unit, the sums of the matches that begin with it, that end with it, and that hold it."""
        lengths = spans[:, 1] - spans[:, 0]
        each = np.arange(len(spans))
        cells = self._tensor(3 * spans[:, 0], 3 * spans[:, 1] - 2, 3 * ranges(spans[:, 0], lengths) + 2)
        parts = matches.index_select(0, self._tensor(each, each, np.repeat(each, lengths)))
        return matches.new_zeros(3 * units, _MATCH_WIDTH).index_add(0, cells, parts).view(units, -1)

    def _vectors(self, states: Tensor, spans: np.ndarray, matches: Tensor, matched: np.ndarray) -> Tensor:
        """A span is its first unit, its last, the maximum over them all, its length, and its match."""
        first, last, each = self.span_parts(states).float().chunk(3, dim=1)
        starts = spans[:, 0]
        lengths = spans[:, 1] - spans[:, 0]
        members = self._tensor(ranges(starts, lengths))
        bags = self._tensor(np.cumsum(lengths) - lengths)
        summed = F.embedding_bag(members, each.contiguous(), bags, mode="max")
        summed = summed + first.index_select(0, self._tensor(starts))
        summed = summed + last.index_select(0, self._tensor(spans[:, 1] - 1))
        summed = summed + self.lengths(self._tensor(lengths.clip(max=LONGEST_SPAN)[:, None]))
        return summed.index_add(0, self._tensor(matched), self.match_to_span(matches).float())

    def _tensor(self, *arrays: np.ndarray) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays, dtype=np.int64)).to(self.edges.weight.device)


def _head(hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.GELU(), nn.Linear(_SPAN_WIDTH, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def _between(possible: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """The spans from a possible start to a possible end that are not too long and cross no break."""
    starts = np.flatnonzero(possible[:, 0])
    lasts = np.flatnonzero(possible[:, 1])
    paragraphs = np.cumsum(breaks)
    limits = np.minimum(starts + LONGEST_SPAN, paragraphs.searchsorted(paragraphs[starts], "right"))
    firsts = lasts.searchsorted(starts)
    counts = lasts.searchsorted(limits) - firsts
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
        self.dilation = dilation
        self.norm = nn.LayerNorm(_WIDTH)
        self.up = nn.Linear(3 * _WIDTH, _INNER_WIDTH)
        self.down = nn.Linear(_INNER_WIDTH, _WIDTH)

    def forward(self, states: Tensor, owners: Tensor) -> Tensor:
        here = torch.arange(len(states), device=states.device)[:, None]
        near = here + here.new_tensor([-self.dilation, 0, self.dilation])
        inside = (
            F.pad(owners, (self.dilation, self.dilation), value=-1)[near + self.dilation] == owners[:, None]
        )
        padded = F.pad(self.norm(states), (0, 0, 0, 1))  # What lies outside a text reads the added row.
        read = padded.index_select(0, near.where(inside, len(states)).flatten()).view(len(states), -1)
        return states + self.down(F.gelu(self.up(read)))
