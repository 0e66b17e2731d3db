"""The model that says whether a span of raw text is a mention, of the kind that a catalogue holds."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

UP, DOWN, FREE = 1, -1, 0
"""Whether more of a feature can only raise the answer, can only lower it, or may do either."""

MENTION_FEATURES = {
    # The span model's opinion.
    "span": UP,
    "span_probability": UP,
    "span_best_use": UP,
    "span_mean_use": UP,
    "span_behind": DOWN,
    "inside_span": DOWN,
    # Its words, and the name that they match.
    "characters": UP,
    "commonness": DOWN,
    "ordinary": DOWN,
    "lower": FREE,
    "lost_capital": DOWN,
    "capital_by_place": DOWN,
    "marked": UP,
    "hyphen_before": DOWN,
    "prefixed": DOWN,
    "joined_before": DOWN,
    "in_longer_match": DOWN,
    "match_links": FREE,
    "name_to_catalogue": UP,
    # Its first candidate.
    "link": UP,
    "link_any": UP,
    "named": UP,
    "spelling": UP,
    "meaning": UP,
    "mention_matched": UP,
    "worst_mention_word": DOWN,
    "acronym": UP,
    "long_form": UP,
    "other_long_form": DOWN,
    # The links of the other spans.
    "longer_link": DOWN,
    "same_link": DOWN,
    "other_link": DOWN,
    "linked_elsewhere": UP,
    # How well the first candidate fits the text.
    "fit": UP,
    "sentence": UP,
    "mention": UP,
}
"""docs/mentions.md describes them. Stored models depend on their order."""
_HIDDEN = 16
_WIDE_FLOORS = -2.5, -6.5
"""Those with which the examples are made."""


class MentionModel(nn.Module):
    """The mean of a few small monotone networks. Freer ones learn their own fields' habits by heart."""

    means: Tensor
    scales: Tensor
    floors: Tensor
    """The span model's logits above which a span is worth linking: if it matches nothing, and else."""

    def __init__(self, members: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(_Network() for _ in range(members))
        self.register_buffer("means", torch.zeros(len(MENTION_FEATURES)))
        self.register_buffer("scales", torch.ones(len(MENTION_FEATURES)))
        self.register_buffer("floors", torch.tensor(_WIDE_FLOORS))

    def standardised(self, features: Tensor) -> Tensor:
        """Return [spans, MENTION_FEATURES] in standard units. A value that is not known counts as usual."""
        return ((features - self.means) / self.scales).nan_to_num(0)

    @torch.no_grad()
    def log_odds(self, features: np.ndarray) -> np.ndarray:
        """Return, for [spans, MENTION_FEATURES], the log odds that each is a mention."""
        standard = self.standardised(torch.from_numpy(features).float())
        return torch.stack([member(standard) for member in self.members]).mean(dim=0).numpy()


class _Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(len(MENTION_FEATURES), 1 + _HIDDEN)
        self.output = nn.Parameter(torch.full([_HIDDEN], 0.1))

    def forward(self, standard: Tensor) -> Tensor:
        """The first unit is linear. Half of the others are convex and half concave, and all of them rise."""
        directions = standard.new_tensor(list(MENTION_FEATURES.values()))
        weights = torch.where(directions == FREE, self.first.weight, directions * self.first.weight.abs())
        units = F.linear(standard, weights, self.first.bias)
        bends = standard.new_tensor([1, -1]).repeat(_HIDDEN // 2)
        return units[:, 0] + (bends * F.softplus(bends * units[:, 1:], beta=2)) @ self.output.abs()
