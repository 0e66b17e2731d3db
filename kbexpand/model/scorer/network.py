"""The small model that weighs a mention's candidates by their features, and can answer "none"."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.features import COLUMN
from kbexpand.model.scorer.differences import DifferenceModel
from kbexpand.model.scorer.mentions import MentionModel
from kbexpand.model.shipped import DEFAULTS
from kbexpand.records.errors import InputError

DEFAULT_SCORER = DEFAULTS / "scorer.safetensors"
_BATCH = 32
"""Mentions that are scored at once. Those of a larger batch would need more padding."""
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
    threshold: Tensor | None
    """The least probability at which the first candidate is linked. Earlier releases' scorers have none."""

    def __init__(self, features: Sequence[str], members: int = 1) -> None:
        super().__init__()
        self.features = list(features)
        self.columns = feature_columns(features)
        self.weights = nn.Parameter(torch.zeros(len(features)))
        self.none = nn.Parameter(torch.tensor(0.0))
        self.members = nn.ModuleList(_Network(len(features)) for _ in range(members))
        self.differences: DifferenceModel | None = None
        """What gives it the features of differing words, if it reads those."""
        self.mentions: MentionModel | None = None
        """What says whether a span of raw text is a mention. Earlier releases' scorers have none."""
        self.register_buffer("means", torch.zeros(len(features)))
        self.register_buffer("scales", torch.ones(len(features)))
        self.register_buffer("threshold", None)

    @classmethod
    def restored(cls, state: Mapping[str, Tensor], features: Sequence[str]) -> Self:
        """Return the scorer that has this `state_dict`, and reads these features."""
        with torch.device("meta"):
            scorer = cls(features, sum(name.endswith(".out.weight") for name in state))
            scorer.mentions = MentionModel.shaped_like(state)
            scorer.differences = DifferenceModel() if "differences.weights" in state else None
            scorer.threshold = torch.empty(()) if "threshold" in state else None
        scorer.load_state_dict(
            {name: x.to(torch.float32, copy=True) for name, x in state.items()}, assign=True
        )
        return scorer.eval()

    @classmethod
    def default(cls) -> Self:
        """Return the one that the package ships. defaults/scorer.md says how it was fitted."""
        return cls.load(DEFAULT_SCORER)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the scorer in a file that a release shipped."""
        with safe_open(path, "pt") as file:
            return cls.restored(file.get_tensors(), file.metadata()["features"].split())

    @torch.no_grad()
    def widened(self, features: Sequence[str], means: Tensor, scales: Tensor) -> "Scorer":
        """Return one that scores as it does, but also reads more features, which have no weight yet.

        `means` and `scales` are [FEATURES]. Those of the features that it reads already stay as they are.
        """
        with torch.random.fork_rng(devices=[]):
            wider = Scorer(features, len(self.members)).eval()
        wider.differences = self.differences
        wider.means = means[wider.columns]
        wider.scales = scales[wider.columns]
        shared = [wider.features.index(name) for name in self.features]
        for name in ("means", "scales", "weights"):
            getattr(wider, name)[shared] = getattr(self, name)
        wider.none.copy_(self.none)
        inputs = shared + [len(features) + column for column in shared]
        for member, narrower in zip(wider.members, self.members, strict=True):
            first = torch.zeros_like(member.get_parameter("first.weight"))
            first[:, inputs] = narrower.get_parameter("first.weight")
            member.load_state_dict(narrower.state_dict() | {"first.weight": first})
        return wider

    def is_default(self) -> bool:
        """Return whether it is the one that the package ships."""
        state = self.state_dict()
        default = load_file(DEFAULT_SCORER)
        return state.keys() == default.keys() and all(state[n].equal(default[n].float()) for n in state)

    def ship(self) -> None:
        """Make it the package's default. Half precision keeps that small."""
        state = {name: weight.half() for name, weight in self.state_dict().items()}
        save_file(state, DEFAULT_SCORER, {"features": " ".join(self.features)})

    def member(self, number: int) -> Self:
        """Return a scorer of just one of the networks, which shares its weights with this one."""
        alone = copy.copy(self)
        alone._modules = self._modules | {"members": self.members[number : number + 1]}
        if self.mentions:
            alone.mentions = copy.copy(self.mentions)
            alone.mentions._modules = {"members": self.mentions.members[number : number + 1]}
        return alone

    @torch.no_grad()
    def probabilities(self, tables: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return, for each of [candidates, FEATURES], the probability of each and, last, of "none"."""
        found = {}
        order = sorted(range(len(tables)), key=lambda number: len(tables[number]))
        for start in range(0, len(order), _BATCH):
            members = order[start : start + _BATCH]
            padded, present = pad([tables[number] for number in members])
            for number, row in zip(members, self(padded, present).softmax(dim=1).numpy(), strict=True):
                found[number] = np.append(row[: len(tables[number])], row[-1])
        return [found[number] for number in range(len(tables))]

    def links(self, probabilities: np.ndarray) -> bool:
        """Return whether a mention with these probabilities is linked to its likeliest candidate."""
        if self.threshold is None:
            return bool(probabilities[-1] < 0.5)
        return bool(probabilities[:-1].max() >= float(self.threshold))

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

    def contributions(self, table: np.ndarray) -> np.ndarray:
        """Return, for one mention's [candidates, FEATURES], what each of `features` adds to the log odds.

        These are integrated gradients. What they leave is a last column, so that a row sums to the log odds
        against "none".
        """
        own = torch.from_numpy(table)[None, :, self.columns]
        present = torch.ones(1, len(table), dtype=torch.bool)
        with torch.enable_grad():
            path = (_PATH[:, None, None] * own).requires_grad_()
            (slopes,) = torch.autograd.grad(self._logits(path, own, present).sum(), path)
        with torch.no_grad():
            shares, odds = own[0] * slopes.mean(dim=0), self._logits(own, own, present)[0] - self.none
            return torch.cat([shares, (odds - shares.sum(dim=1))[:, None]], dim=1).numpy()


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


def pad(tables: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """Return several mentions' rows as [mentions, candidates, ...], and which candidates are real."""
    sizes = np.array([len(table) for table in tables])
    present = np.arange(sizes.max()) < sizes[:, None]
    padded = np.zeros((*present.shape, *tables[0].shape[1:]), np.float32)
    padded[present] = np.concatenate(tables)
    return torch.from_numpy(padded), torch.from_numpy(present)


def feature_columns(features: Sequence[str]) -> list[int]:
    """Return where a table has these features."""
    unknown = [name for name in features if name not in COLUMN]
    if unknown:
        raise InputError(
            f"the model's scorer reads {unknown[0]!r}, which this release lacks. Upgrade kbexpand."
        )
    return [COLUMN[name] for name in features]
