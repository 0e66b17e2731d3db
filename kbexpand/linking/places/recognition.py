"""Running the place heads over a document: its mentions, their types, and their antecedents."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
import torch

from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.model.places.heads import CLASSES
from kbexpand.model.places.pairs import antecedent_pairs
from kbexpand.model.places.pieces import cut_pieces, runs
from kbexpand.records.mention_types import TYPES

_LIKELY = 0.4
"""The probability of the place types together that makes a span a place mention."""
_CHARACTERS, _PAIRS = 2000, 20_000
"""Read at once."""
_PLACES = slice(len(CLASSES) - len(TYPES), None)


class Recognition:
    @torch.no_grad()
    def __init__(self, model: Model, text: str, wanted: Sequence[Span], find: bool) -> None:
        """Reads the text once, and keeps what it learns of the `wanted` spans and of those that it finds."""
        assert model.places is not None
        self._heads, self._text = model.places, text
        self._odds: dict[Span, np.ndarray] = {}
        self._described: dict[Span, torch.Tensor] = {}
        self.found: list[Span] = []
        """None overlaps another."""
        wanted = sorted(set(wanted))
        for run in runs(cut_pieces(text, model.tokenizer, model.config.shape.positions), _CHARACTERS):
            for piece, characters in zip(run, self._heads(run).split(list(map(len, run))), strict=True):
                first, last = (bisect_right(wanted, (piece.start + n, 0)) for n in (0, len(piece)))
                found = self._likeliest(characters, piece.spans) + piece.start if find else np.empty((0, 2))
                self.found += (spans := [(int(start), int(end)) for start, end in found])
                if spans := spans + wanted[first:last]:
                    inside = (np.array(spans) - piece.start).clip(max=len(piece))
                    self._odds.update(zip(spans, self._classify(characters, inside), strict=True))
                    self._described.update(zip(spans, self._heads.describe(characters, inside), strict=True))

    def _classify(self, characters: torch.Tensor, spans: np.ndarray) -> np.ndarray:
        return self._heads.classify(characters, spans).softmax(dim=1)[:, _PLACES].cpu().numpy()

    def _likeliest(self, characters: torch.Tensor, spans: np.ndarray) -> np.ndarray:
        odds, taken, kept = self._classify(characters, spans).sum(axis=1), np.zeros(len(characters), bool), []
        for index in sorted(np.flatnonzero(odds > _LIKELY), key=lambda index: -odds[index]):
            if not taken[slice(*spans[index])].any():
                taken[slice(*spans[index])] = True
                kept.append(index)
        return spans[sorted(kept)]

    def probability(self, span: Span) -> float:
        """That it mentions a place."""
        return float(self._odds[span].sum()) if span in self._odds else 0.0

    def type_of(self, span: Span) -> str | None:
        return TYPES[self._odds[span].argmax()] if self.probability(span) > _LIKELY else None

    @torch.no_grad()
    def antecedents(self, spans: Sequence[Span]) -> list[int | None]:
        """For spans in order, the index of the one that each refers back to."""
        read = [index for index, span in enumerate(spans) if span in self._described]
        found, best = list[int | None]([None] * len(spans)), [0.0] * len(read)
        pairs, features = antecedent_pairs(self._text, [spans[index] for index in read])
        mentions = torch.stack([self._described[spans[index]] for index in read]) if read else torch.empty(0)
        for batch in (slice(start, start + _PAIRS) for start in range(0, len(pairs), _PAIRS)):
            scores = self._heads.rank(mentions, pairs[batch], features[batch]).tolist()
            for (later, earlier), score in zip(pairs[batch].tolist(), scores, strict=True):
                if score > best[later]:
                    best[later], found[read[later]] = score, read[earlier]
        return found
