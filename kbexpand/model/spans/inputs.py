"""What the span model is given of a text: its units, where known names match, and the encoder's reading."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.batch import ranges
from kbexpand.model.spans.units import Units

MATCH_FEATURES = {
    "closeness": 8,
    "cases": 36,
    "words": 5,
    "links": 9,
    "exact_links": 9,
    "weight": 10,
    "entities": 4,
    "origin": 4,
    "units": 6,
    "characters": 8,
    "defined": 3,
    "ordinary_names": 6,
    "known_names": 6,
}
"""How many values each feature has. `linking.mentions.name_matching` says what they are."""
WORD_FEATURES = {"names": 4, "kind": 4, "commonness": 6}
"""The same of each unit: how many names hold it, what the dictionary takes it for, and how common it is."""
TOKEN_FITS = 16
_CONTEXT = 12
"""Units on each side of a match that it is understood by."""


@dataclass(frozen=True, eq=False)
class Matches:
    """The spans of a text that match something in the knowledge base."""

    spans: np.ndarray
    """[matches, 2]: the units of each, end exclusive."""
    features: np.ndarray
    """[matches, MATCH_FEATURES]"""
    words: np.ndarray
    """[units, WORD_FEATURES]"""

    def within(self, part: slice) -> tuple["Matches", np.ndarray]:
        """Those inside some of the units, counted from the first of these, and their numbers here."""
        (numbers,) = np.nonzero((self.spans[:, 0] >= part.start) & (self.spans[:, 1] <= part.stop))
        return Matches(self.spans[numbers] - part.start, self.features[numbers], self.words[part]), numbers


@dataclass(frozen=True, eq=False)
class EncodedText:
    """What the description encoder makes of a text."""

    states: Tensor
    """[units, width]: the mean of what the span model's reader made of each unit's tokens."""
    token_fits: np.ndarray
    """[units]: how many tokens each has, and whether it begins and ends with one."""
    likeness: Tensor
    """[matches, 3]: whether each was compared with an entity, and the cosines of it and of its context."""


@dataclass(frozen=True, eq=False)
class SpanInput:
    """All that the span model reads of one text."""

    units: Units
    matches: Matches
    reading: EncodedText | None
    """None if the model knows nothing of this encoder."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """A text's tokens, as the description encoder read them."""

    offsets: np.ndarray
    """[tokens, 2]"""
    kept: Tensor
    """What the span model's reader made of each."""
    top: Tensor
    """The top layer's output for each."""

    def reading(
        self, units: Units, matches: Matches, owners: np.ndarray, entities: Tensor, head: nn.Module
    ) -> EncodedText:
        """Each of `entities` [n, width] is compared with the match that `owners` gives, which takes the best.

        `head` is the description encoder's.
        """
        starts, ends = units.offsets.T
        offsets = self.offsets
        firsts = offsets[:, 1].searchsorted(starts, "right").clip(max=len(offsets) - 1)
        counts = (offsets[:, 0].searchsorted(ends) - firsts).clip(min=1)
        begins = offsets[firsts, 0] >= starts - 1
        closes = offsets[firsts + counts - 1, 1] <= ends
        begins[1:] &= firsts[1:] != (firsts + counts - 1)[:-1]
        fits = 4 * (counts.clip(max=4) - 1) + 2 * begins + closes
        top = _means(self.top, firsts, counts)
        lefts, rights = matches.spans[owners].T.astype(np.int64)
        around = (lefts - _CONTEXT).clip(min=0), (rights + _CONTEXT).clip(max=len(units))
        columns = [torch.ones(len(owners))]
        device = next(head.parameters()).device
        for left, right in ((lefts, rights), around):
            pooled = F.normalize(_means(top, left, right - left), dim=1)
            columns.append(F.cosine_similarity(head(pooled.to(device)).cpu(), entities))
        rows = torch.from_numpy(owners)[:, None].expand(-1, len(columns))
        likeness = torch.zeros(len(matches.spans), len(columns)).scatter_reduce(
            0, rows, torch.stack(columns, 1), "amax"
        )
        return EncodedText(_means(self.kept, firsts, counts), fits, likeness)


def _means(states: Tensor, firsts: np.ndarray, counts: np.ndarray) -> Tensor:
    members = ranges(firsts, counts)
    starts = np.cumsum(counts) - counts
    return F.embedding_bag(torch.from_numpy(members), states, torch.from_numpy(starts), mode="mean")
