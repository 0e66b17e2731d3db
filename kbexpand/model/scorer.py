"""The small model that weighs a candidate's signals, and can answer "none"."""

import torch
from torch import Tensor, nn

# Every signal, with its weight before any training. `linking.signals` computes and describes them.
# A model's weights follow this order, so a change needs a new model format.
SIGNALS = {
    "surface_links": 0.3,
    "prior": 0.5,
    "exact_prior": 1.2,
    "links": 0.1,
    "popularity": 0.3,
    "prior_unknown": 1.0,
    "same_name": 0.8,
    "same_key": 0.5,
    "known_name": 1.0,
    "surface_in_name": 0.5,
    "name_in_surface": 0.0,
    "ends_name": 0.0,
    "acronym": 1.0,
    "spelling": 1.2,
    "qualified": 0.0,
    "rest_in_text": 0.7,
    "name_in_text": 0.7,
    "long_form": 2.0,
    "elsewhere": 0.0,
    "coherence": 3.0,
    "mention": 4.0,
    "mention_description": 0.0,
    "mention_hyperlink": 0.0,
    "window": 4.0,
    "topic": 5.0,
    "topic_hyperlink": 0.0,
    "static": 0.0,
    "described": 0.7,
    "sentences": 0.0,
    "capitalised": 0.0,
    "surface_words": 0.0,
    "rivals": 0.0,
    "given": 3.0,
}
_NONE = 5.5
_HIDDEN = 48


class Scorer(nn.Module):
    """A weighted sum of the signals, plus a correction that is zero until trained."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor(list(SIGNALS.values())))
        self.none = nn.Parameter(torch.tensor(_NONE))
        self.hidden = nn.Linear(2 * len(SIGNALS), _HIDDEN)
        self.correction = nn.Linear(_HIDDEN, 1, bias=False)
        nn.init.zeros_(self.correction.weight)
        self.register_buffer("means", torch.zeros(len(SIGNALS)))
        self.register_buffer("scales", torch.ones(len(SIGNALS)))

    means: Tensor
    scales: Tensor

    def forward(self, signals: Tensor, present: Tensor) -> Tensor:
        """Logits [mentions, candidates + 1], the last for "none".

        `signals` is [mentions, candidates, signals], and `present` [mentions, candidates] marks real ones.
        """
        standard = (signals - self.means) / self.scales
        best = standard.masked_fill(~present[..., None], -1e4).amax(dim=1, keepdim=True)
        hidden = torch.tanh(self.hidden(torch.cat([standard, standard - best], dim=-1)))
        logits = signals @ self.weights + self.correction(hidden).squeeze(-1)
        return torch.cat([logits.masked_fill(~present, -torch.inf), self.none.expand(len(logits), 1)], dim=1)
