"""The small model that weighs a candidate's signals, and can answer "none"."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.place_weights import PLACE_WEIGHTS

# Every signal, with its weight before any training. docs/signals.md describes them. Add new ones at the
# end, and keep the meaning of the others: stored models depend on both.
SIGNALS = {
    "surface_links": 0.2,
    "prior": 0.2,
    "exact_prior": 0.8,
    "links": 0.1,
    "popularity": 0.3,
    "prior_unknown": 1.0,
    "same_name": 1.0,
    "same_key": 0.4,
    "known_name": 0.5,
    "surface_in_name": 0.3,
    "name_in_surface": 0.0,
    "ends_name": 0.2,
    "acronym": 1.4,
    "spelling": 0.8,
    "qualified": -0.5,
    "rest_in_text": 0.4,
    "name_in_text": 0.3,
    "long_form": 2.0,
    "elsewhere": 0.0,
    "coherence": 2.5,
    "mention": 3.5,
    "mention_description": 0.0,
    "mention_hyperlink": 0.0,
    "window": 3.0,
    "topic": 3.5,
    "topic_hyperlink": 0.0,
    "static": 0.0,
    "described": 0.8,
    "sentences": 0.0,
    "capitalised": 0.0,
    "surface_words": 0.6,
    "rivals": 0.0,
    "given": 5.0,
    "unmatched": -1.5,
    "other_words": -2.5,
    "variant": 1.0,
    "bare_name": 0.0,
    "typo": 2.5,
    "other_number": -2.2,
    "usual_surface": 0.0,
    "name_links": 0.0,
    "name_words": -0.3,
    "other_long_form": -1.5,
    "evidence": 0.0,
    "description_words": 0.4,
    "description_words_near": 1.5,
    "sentence_words": 0.1,
    "sentence_words_near": 1.2,
    "word_before": 0.3,
    "word_after": 0.2,
    "nearby": 0.0,
    "window_hyperlink": 0.0,
    "mention_everywhere": 0.5,
    "closest": 0.0,
    "coherence_near": 0.3,
    "place": 0.0,
    "population": 0.0,
    "aliases": 0.0,
    "country": 0.0,
    "region": 0.0,
    "county": 0.0,
    "town": 0.0,
    "unsaid_stop": 0.0,
    "named_spot": 0.0,
    "station": 0.0,
    "demonym": 0.0,
    "abbreviation": 0.0,
    "reworded": 0.0,
    "designated": 0.0,
    "after_owner": 0.0,
    "after_words": 0.0,
    "before_words": 0.0,
    "address": 2.0,
    "other_address": -2.0,
    "preferred": 2.0,
    "less_preferred": -1.5,
    "in_country": 0.0,
    "in_named_area": 0.0,
    "holds_others": 0.0,
    "same_country": 0.0,
    "near_next": 0.0,
    "share_1km": 0.0,
    "support_1km": 0.0,
    "share_60km": 0.0,
    "support_60km": 0.3,
    "share_400km": 0.0,
    "support_400km": 0.0,
    "share_region": 0.0,
    "support_region": 0.0,
    "stray_spot": 0.0,
    "stray": 0.0,
    "around_town": 0.0,
    "respelt": 0.0,
    "own_place": 0.0,
    "own_alias": 4.5,
}
_NONE = 6.7
_HIDDEN = 48
_PLACE = list(SIGNALS).index("place")


class Scorer(nn.Module):
    """A weighted sum of the signals, plus a correction that is zero until trained.

    A gazetteer's places are unlike the pages that it is trained on, so they have a plain sum of their own.
    """

    def __init__(self, hidden: int = _HIDDEN) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor(list(SIGNALS.values())))
        self.place_weights = nn.Parameter(torch.tensor(list((SIGNALS | PLACE_WEIGHTS).values())))
        self.none = nn.Parameter(torch.tensor(_NONE))
        self.hidden = nn.Linear(2 * len(SIGNALS), hidden)
        self.correction = nn.Linear(hidden, 1, bias=False)
        nn.init.zeros_(self.correction.weight)
        self.register_buffer("means", torch.zeros(len(SIGNALS)))
        self.register_buffer("scales", torch.ones(len(SIGNALS)))

    means: Tensor
    scales: Tensor

    @classmethod
    def restored(cls, state: dict[str, Tensor], signals: Sequence[str]) -> "Scorer":
        """A stored scorer, which knew these signals.

        Those that came later keep their untrained weights, and its correction ignores them.
        """
        scorer, known = cls(len(state["hidden.weight"])), [list(SIGNALS).index(name) for name in signals]
        widened = {
            name: scorer.state_dict()[name] for name in ("weights", "place_weights", "means", "scales")
        }
        for name in widened.keys() & state.keys():
            widened[name][known] = state[name]
        widened["hidden.weight"] = torch.zeros_like(scorer.hidden.weight)
        widened["hidden.weight"][:, known + [len(SIGNALS) + n for n in known]] = state["hidden.weight"]
        scorer.load_state_dict(state | widened)
        return scorer

    def forward(self, signals: Tensor, present: Tensor) -> Tensor:
        """Logits [mentions, candidates + 1], the last for "none".

        `signals` is [mentions, candidates, signals], and `present` [mentions, candidates] marks real ones.
        """
        hidden = torch.tanh(self.hidden(self._compared(signals, present)))
        logits = signals @ self.weights + self.correction(hidden).squeeze(-1)
        logits = torch.where(signals[..., _PLACE] > 0, signals @ self.place_weights + self.none, logits)
        return torch.cat([logits.masked_fill(~present, -torch.inf), self.none.expand(len(logits), 1)], dim=1)

    def _compared(self, signals: Tensor, present: Tensor) -> Tensor:
        """Each signal in standard units, and then how far it lies behind the best candidate's."""
        standard = (signals - self.means) / self.scales
        best = standard.masked_fill(~present[..., None], -1e4).amax(dim=1, keepdim=True)
        return torch.cat([standard, standard - best], dim=-1)

    @torch.no_grad()
    def contributions(self, signals: Tensor) -> Tensor:
        """For one mention's [candidates, signals], what each signal adds to the log odds against "none".

        The correction is shared out exactly, by writing tanh(z) as z times tanh(z) / z. What no signal
        accounts for is a last column, so that a row sums to the log odds.
        """
        inputs = self._compared(signals[None], torch.ones(1, len(signals), dtype=torch.bool))[0]
        sums = self.hidden(inputs)
        gains = self.correction.weight * torch.where(sums == 0, 1.0, torch.tanh(sums) / sums)
        shares = (inputs * (gains @ self.hidden.weight)).view(len(signals), 2, -1).sum(dim=1)
        base = gains @ self.hidden.bias - self.none
        general = torch.cat([signals * self.weights + shares, base[:, None]], dim=1)
        return torch.where(signals[:, _PLACE, None] > 0, F.pad(signals * self.place_weights, (0, 1)), general)
