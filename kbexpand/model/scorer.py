"""The small model that weighs a mention's candidates by their features, and can answer "none"."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.features import COLUMN
from kbexpand.model.shipped import DEFAULTS
from kbexpand.records.errors import InputError

DEFAULT_SCORER = DEFAULTS / "scorer.safetensors"
_WIDE, _NARROW = 96, 48
_PATH = torch.linspace(1 / 64, 63 / 64, 32)
"""The points, from no features to a candidate's own, at which an explanation takes the gradient."""


class Scorer(nn.Module):
    """A weighted sum of the features, plus the mean of a few small networks.

    A network sees each feature in standard units and beside the best candidate's. It also sees what all the
    candidates have between them, which tells it whether any is good enough.
    """

    stretches_cosines = True
    """Whether it expects the cosines of every base in one range."""
    means: Tensor
    scales: Tensor

    def __init__(self, features: Sequence[str], members: int = 1) -> None:
        super().__init__()
        self.features, self.columns = list(features), feature_columns(features)
        self.weights = nn.Parameter(torch.zeros(len(features)))
        self.none = nn.Parameter(torch.tensor(0.0))
        self.members = nn.ModuleList(_Network(len(features)) for _ in range(members))
        self.register_buffer("means", torch.zeros(len(features)))
        self.register_buffer("scales", torch.ones(len(features)))

    @classmethod
    def restored(cls, state: Mapping[str, Tensor], features: Sequence[str]) -> Self:
        with torch.device("meta"):
            scorer = cls(features, sum(name.endswith(".out.weight") for name in state))
        scorer.load_state_dict({name: tensor.clone() for name, tensor in state.items()}, assign=True)
        return scorer.eval()

    @classmethod
    def default(cls) -> Self:
        """The one that the package ships. defaults/scorer.md says how it was fitted."""
        return cls.load(DEFAULT_SCORER)

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "pt") as file:
            return cls.restored(load_file(path), file.metadata()["features"].split())

    def is_default(self) -> bool:
        own, default = self.state_dict(), load_file(DEFAULT_SCORER)
        return own.keys() == default.keys() and all(own[name].equal(default[name]) for name in own)

    def save(self, path: Path) -> None:
        save_file(self.state_dict(), path, {"features": " ".join(self.features)})

    def forward(self, table: Tensor, present: Tensor) -> Tensor:
        """Logits [mentions, candidates + 1], the last for "none".

        `table` is [mentions, candidates, FEATURES], and `present` [mentions, candidates] marks real ones.
        """
        logits = self._logits(own := table[..., self.columns], own, present)
        return torch.cat([logits.masked_fill(~present, -torch.inf), self.none.expand(len(logits), 1)], dim=1)

    def _logits(self, own: Tensor, rivals: Tensor, present: Tensor) -> Tensor:
        """Of candidates with the features `own`, among `rivals`."""
        among = (rivals - self.means) / self.scales
        standard, best = among if own is rivals else (own - self.means) / self.scales, best_of(among, present)
        opinions = sum(member(standard, among, best, present) for member in self.members)
        return own @ self.weights + opinions / len(self.members)

    def contributions(self, table: Tensor) -> Tensor:
        """For one mention's [candidates, FEATURES], what each of `features` adds to the log odds.

        These are integrated gradients. What they leave is a last column, so that a row sums to the log odds
        against "none".
        """
        own, present = table[None, :, self.columns], torch.ones(1, len(table), dtype=torch.bool)
        with torch.enable_grad():
            path = (_PATH[:, None, None] * own).requires_grad_()
            (slopes,) = torch.autograd.grad(self._logits(path, own, present).sum(), path)
        with torch.no_grad():
            shares, odds = own[0] * slopes.mean(dim=0), self._logits(own, own, present)[0] - self.none
            return torch.cat([shares, (odds - shares.sum(dim=1))[:, None]], dim=1)


class _Network(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(2 * features, _WIDE), nn.Linear(_WIDE, _NARROW)
        self.own, self.pooled = nn.Linear(_NARROW, _NARROW), nn.Linear(_NARROW, _NARROW, bias=False)
        self.out = nn.Linear(_NARROW, 1)

    def forward(self, standard: Tensor, among: Tensor, best: Tensor, present: Tensor) -> Tensor:
        states = self._states(standard, best)
        pooled = best_of(states if among is standard else self._states(among, best), present)
        return self.out(states + F.gelu(self.own(states) + self.pooled(pooled))).squeeze(-1)

    def _states(self, standard: Tensor, best: Tensor) -> Tensor:
        """`first` reads `standard` and `standard - best`. Multiplied out, that takes half the products."""
        plain, relative = self.first.weight.chunk(2, dim=1)
        first = F.linear(standard, plain + relative) + F.linear(-best, relative, self.first.bias)
        return F.gelu(self.second(F.gelu(first)))


def best_of(values: Tensor, present: Tensor) -> Tensor:
    """[mentions, 1, width]: the largest of each column among a mention's candidates."""
    return values.masked_fill(~present[..., None], -1e4).amax(dim=1, keepdim=True)


def feature_columns(features: Sequence[str]) -> list[int]:
    if unknown := [name for name in features if name not in COLUMN]:
        raise InputError(
            f"the model's scorer reads {unknown[0]!r}, which this release lacks. Upgrade kbexpand."
        )
    return [COLUMN[name] for name in features]
