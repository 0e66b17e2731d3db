"""The coreference head: which earlier mention of the same place a mention refers back to."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import regex
import torch
from torch import Tensor, nn

from kbexpand.model.batch import Span
from kbexpand.text.names import normalise

_ANTECEDENTS = 40
"""The mentions before one that it is compared with. The last one with its surface is compared too."""
_SIZES = (2, 4, 2, 5, 8, 8, 5, 3, 2, 2)
"""How many values each feature of a pair takes. Stored heads depend on them."""
_FIRSTS = np.cumsum(_SIZES) - _SIZES
_SENTENCE_END = regex.compile(r"[。！？\n]|[.!?]\s")
_PAIRS = 20_000
"""Scored at once."""


class Ranker(nn.Module):
    """It scores pairs of mentions, from their vectors and from what the text says of each pair."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pair = nn.Linear(3 * width, width)
        self.features = nn.Embedding.from_pretrained(torch.zeros(sum(_SIZES), width), freeze=False)
        self.score = nn.Sequential(nn.GELU(), nn.Dropout(0.0), nn.Linear(width, 1))

    def forward(self, mentions: Tensor, pairs: np.ndarray, features: np.ndarray) -> Tensor:
        """Return, for each pair, the log odds of its earlier mention against no antecedent at all."""
        later, earlier = mentions[torch.from_numpy(pairs.T).to(mentions.device)]
        states = self.pair(torch.cat([later, earlier, later * earlier], dim=1))
        described = self.features(torch.from_numpy(features).to(mentions.device)).sum(dim=1)
        return self.score(states + described)[:, 0].float()


class Places(NamedTuple):
    """What a model with a coreference head makes of some spans of one text."""

    text: str
    found: list[Span]
    """Those that it takes for mentions of places. None overlaps another."""
    types: Mapping[Span, str]
    """Of those that are places, if they are mentions at all."""
    vectors: Mapping[Span, Tensor]
    ranker: Ranker

    @torch.no_grad()
    def antecedents(self, spans: Sequence[Span]) -> list[int | None]:
        """Return, for spans in order, the number of the one that each refers back to."""
        antecedents: list[int | None] = [None] * len(spans)
        read = [number for number, span in enumerate(spans) if span in self.vectors]
        if not read:
            return antecedents
        pairs, features = antecedent_pairs(self.text, [spans[number] for number in read])
        mentions = torch.stack([self.vectors[spans[number]] for number in read])
        best = [0.0] * len(read)
        for start in range(0, len(pairs), _PAIRS):
            batch = slice(start, start + _PAIRS)
            scores = self.ranker(mentions, pairs[batch], features[batch]).tolist()
            for (later, earlier), score in zip(pairs[batch].tolist(), scores, strict=True):
                if score > best[later]:
                    best[later] = score
                    antecedents[read[later]] = read[earlier]
        return antecedents


def antecedent_pairs(text: str, spans: Sequence[Span]) -> tuple[np.ndarray, np.ndarray]:
    """Return, for spans in order, [pairs, 2] of a mention and an earlier one, and [pairs, features]."""
    keys = [normalise(text[start:end]) for start, end in spans]
    stops = [match.end() for match in _SENTENCE_END.finditer(text)]
    sentences = [bisect_right(stops, start) for start, _ in spans]
    last: dict[str, int] = {}
    pairs = []
    features = []
    for later, key in enumerate(keys):
        near = range(max(0, later - _ANTECEDENTS), later)
        for earlier in {*near, last.get(key, later)} - {later}:
            gap = spans[later][0] - spans[earlier][1]
            bracket = text[spans[earlier][1] : spans[earlier][1] + 1] in ("(", "（")
            pairs.append((later, earlier))
            features.append(
                (
                    *_likeness(key, keys[earlier]),
                    min(7, (later - earlier - 1).bit_length()),
                    min(7, max(0, gap + 1).bit_length()),
                    min(4, sentences[later] - sentences[earlier]),
                    bracket * (1 + (gap == 1)),
                    earlier == 0,
                    last.get(key) == earlier,
                )
            )
        last[key] = later
    return np.array(pairs, int).reshape(-1, 2), np.array(features, int).reshape(-1, len(_SIZES)) + _FIRSTS


def _likeness(later: str, earlier: str) -> tuple[int, ...]:
    short, long = sorted((later, earlier), key=len)
    holds = (long.endswith(short), long.startswith(short), short in long, True)
    shared = len(set(later) & set(earlier)) / max(1, len(set(short)))
    return later == earlier, holds.index(True), later[-1:] == earlier[-1:], round(4 * shared)
