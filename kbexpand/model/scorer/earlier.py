"""The scorers that users trained with earlier releases. They go on scoring as they learned to."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.features import COLUMN
from kbexpand.model.scorer.network import Scorer, best_of

FEATURES_OF_FORMAT_1 = """
    surface_links prior exact_prior links popularity prior_unknown same_name same_key known_name
    surface_in_name name_in_surface ends_name acronym spelling qualified rest_in_text name_in_text
    long_form elsewhere coherence mention mention_description mention_hyperlink window topic
    topic_hyperlink static described sentences capitalised surface_words rivals given"""
"""Its manifest does not list them."""
_UNTRAINED_NONE = torch.tensor(6.7)
DOUBTFUL_SPAN = 0.25
"""With no mention model, a span that is less likely than this is not linked."""
_SPAN_WITH_LINK = 0.2
default_scorer = cache(Scorer.default)


def keeps_span(probability: float, score: float) -> bool:
    """Return whether a span is a mention where there is no mention model. `score` is its link's, or 0."""
    return probability > 0.5 or probability * score > _SPAN_WITH_LINK


def was_trained(none: Tensor) -> bool:
    """Any training moved the logit of "none" from where formats 2 and 3 started it."""
    return not none.equal(_UNTRAINED_NONE)


class EarlierScorer(Scorer):
    """Of formats 1 to 3: a weighted sum plus one layer's correction, and in 3 a plain sum for places."""

    stretches_cosines = False
    hidden: nn.Linear
    correction: nn.Linear
    place_weights: Tensor | None

    @classmethod
    def restored(cls, state: Mapping[str, Tensor], features: Sequence[str]) -> Self:
        scorer, width = cls(features, members=0), len(state["hidden.bias"])
        scorer.hidden, scorer.correction = (
            nn.Linear(2 * len(features), width),
            nn.Linear(width, 1, bias=False),
        )
        scorer.register_buffer(
            "place_weights", torch.empty(len(features)) if "place_weights" in state else None
        )
        scorer.load_state_dict(state)
        return scorer

    def forward(self, table: Tensor, present: Tensor) -> Tensor:
        """One that never knew of places leaves those of a gazetteer to the default scorer."""
        logits, places = super().forward(table, present), table[..., COLUMN["place"]] > 0
        if self.place_weights is not None or not places.any():
            return logits
        default = default_scorer()(table, present)
        return torch.where(F.pad(places, (0, 1)), default - default[:, -1:] + self.none, logits)

    def _logits(self, own: Tensor, rivals: Tensor, present: Tensor) -> Tensor:
        standard, best = (
            (own - self.means) / self.scales,
            best_of((rivals - self.means) / self.scales, present),
        )
        hidden = torch.tanh(self.hidden(torch.cat([standard, standard - best], dim=-1)))
        logits = own @ self.weights + self.correction(hidden).squeeze(-1)
        if self.place_weights is None:
            return logits
        return torch.where(
            own[..., self.features.index("place")] > 0, own @ self.place_weights + self.none, logits
        )
