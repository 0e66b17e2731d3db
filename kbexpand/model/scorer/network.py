"""The small model that ranks a mention's candidates by their features, and decides whether one is right."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.scorer.differences import DifferenceModel
from kbexpand.model.scorer.mentions import MentionModel
from kbexpand.model.scorer.monotone import DOWN, FREE, MonotoneNetwork
from kbexpand.model.shipped import DEFAULTS

DEFAULT_SCORER = DEFAULTS / "scorer.safetensors"
_WIDTHS = (64, 24)
_LEAST_SCALE = 0.2
"""Of a feature. One that is seldom on would else be huge where it is."""
_PATH = torch.linspace(1 / 64, 63 / 64, 32)
"""The points, from no features to a candidate's, at which an explanation takes the gradient."""


class Groups:
    """Which of some candidates, which stand end to end, belong to one mention. Every mention has one."""

    def __init__(self, sizes: Tensor) -> None:
        self.sizes = sizes
        self.mention = torch.repeat_interleave(sizes)

    def sum(self, values: Tensor) -> Tensor:
        """Return [mentions]: the sum of each one's values."""
        return values.new_zeros(len(self.sizes)).index_add(0, self.mention, values)

    def best(self, values: Tensor) -> Tensor:
        """Return, in the shape of `values`, the largest that any candidate of the same mention has."""
        return torch.segment_reduce(values.detach(), "max", lengths=self.sizes)[self.mention]

    def softmax(self, logits: Tensor) -> Tensor:
        """Return [candidates]: shares that sum to one for each mention."""
        odds = (logits - self.best(logits)).exp()
        return odds / self.sum(odds)[self.mention]


class Verdict(NamedTuple):
    """What the scorer makes of some mentions."""

    shares: Tensor
    """[candidates]: how likely each is to be right, if one of its mention's candidates is."""
    right: Tensor
    """[candidates]: how likely each is to be right."""
    none: Tensor
    """[mentions]: how likely it is that no candidate is."""


class Scorer(nn.Module):
    """The mean of a few members, each of which has a network that ranks and one that decides.

    A candidate's probability can only rise with a feature whose direction is `UP`, and only fall with one
    whose direction is `DOWN`.
    """

    directions: Tensor
    means: Tensor
    scales: Tensor
    threshold: Tensor
    """The least probability at which the first candidate is linked."""

    def __init__(self, directions: Mapping[str, int], members: int) -> None:
        """`directions` names the features that it reads, in their order."""
        super().__init__()
        self.features = tuple(directions)
        directed = sum(direction != FREE for direction in directions.values())
        self.members = nn.ModuleList(_Member(len(directions) + directed) for _ in range(members))
        self.differences = DifferenceModel()
        self.mentions = MentionModel(members)
        self.register_buffer("directions", torch.tensor(list(directions.values())))
        self.register_buffer("means", torch.zeros(len(directions)))
        self.register_buffer("scales", torch.ones(len(directions)))
        self.register_buffer("threshold", torch.tensor(0.5))

    @classmethod
    def restored(cls, state: Mapping[str, Tensor], features: Sequence[str]) -> Self:
        """Return the scorer that has this `state_dict`, and reads these features."""
        directions = dict(zip(features, state["directions"].int().tolist(), strict=True))
        with torch.random.fork_rng(devices=[]):  # On the meta device, its first weights would import SymPy.
            scorer = cls(directions, sum(name.endswith(".ranker.linear") for name in state))
        copies = {name: weight.to(torch.float32, copy=True) for name, weight in state.items()}
        scorer.load_state_dict(copies, assign=True)
        return scorer.eval()

    @classmethod
    def default(cls) -> Self:
        """Return the one that the package ships. defaults/scorer.md says how it was fitted."""
        return cls.restored(*_shipped())

    def is_default(self) -> bool:
        """Return whether it is the one that the package ships."""
        state = self.state_dict()
        default, _ = _shipped()
        return state.keys() == default.keys() and all(state[n].equal(default[n].float()) for n in state)

    def ship(self) -> None:
        """Make it the package's default. Half precision keeps that small."""
        state = {name: weight.half() for name, weight in self.state_dict().items()}
        save_file(state, DEFAULT_SCORER, {"features": " ".join(self.features)})

    def member(self, number: int) -> Self:
        """Return a scorer of just one of the members, which shares its weights with this one."""
        alone = copy.copy(self)
        alone._modules = self._modules | {"members": self.members[number : number + 1]}
        alone.mentions = copy.copy(self.mentions)
        alone.mentions._modules = {"members": self.mentions.members[number : number + 1]}
        return alone

    def standardise_by(self, table: Tensor) -> None:
        """Take the features' usual values from these candidates, [candidates, features]."""
        self.means = table.mean(dim=0)
        self.scales = table.std(dim=0).clamp(min=_LEAST_SCALE)

    @torch.no_grad()
    def probabilities(self, tables: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return, for each of [candidates, features], the probability of each and, last, of "none"."""
        groups = Groups(torch.tensor([len(table) for table in tables]))
        verdict = self(torch.from_numpy(np.concatenate(tables)).float(), groups)
        ends = groups.sizes.cumsum(dim=0).numpy()
        joined = np.insert(verdict.right.numpy(), ends, verdict.none.numpy())
        return np.split(joined, (ends + np.arange(1, len(ends) + 1))[:-1])

    def links(self, probabilities: np.ndarray) -> bool:
        """Return whether a mention with these probabilities is linked to its likeliest candidate."""
        return bool(probabilities[:-1].max() >= float(self.threshold))

    def forward(self, table: Tensor, groups: Groups) -> Verdict:
        """Return the verdict on candidates with the features `table`, [candidates, features]."""
        standard = self._standard(table)
        inputs, is_free = self._inputs(standard, groups.best(standard))
        verdicts = [member(inputs, is_free, groups) for member in self.members]
        return Verdict(*(torch.stack(parts).mean(dim=0) for parts in zip(*verdicts, strict=True)))

    def contributions(self, table: np.ndarray) -> np.ndarray:
        """Return, for one mention's [candidates, features], what each feature adds to the log odds.

        These are integrated gradients, with the rivals held as they are.
        """
        features = torch.from_numpy(table).float()
        groups = Groups(torch.tensor([len(table)]))
        best = groups.best(self._standard(features))
        with torch.no_grad():
            shares = self(features, groups).shares.expand(len(_PATH), -1)
        with torch.enable_grad():
            path = (_PATH[:, None, None] * features).requires_grad_()
            inputs, is_free = self._inputs(self._standard(path), best)
            members = cast(Iterable[_Member], self.members)
            logits = torch.stack([member.log_odds(inputs, is_free, shares) for member in members])
            (slopes,) = torch.autograd.grad(logits.mean(dim=0).sum(), path)
        return (features * slopes.mean(dim=0)).numpy()

    def _standard(self, table: Tensor) -> Tensor:
        """Return the features in standard units, and turned so that more is better."""
        return (table - self.means) / torch.where(self.directions == DOWN, -self.scales, self.scales)

    def _inputs(self, standard: Tensor, best: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features, then how far each directed one is behind the best, and which are free."""
        is_free = self.directions == FREE
        behind = (standard - best)[..., ~is_free]
        return torch.cat([standard, behind], dim=-1), F.pad(is_free, (0, behind.shape[-1]))


class _Member(nn.Module):
    """The ranker shares one mention out among its candidates. The decider says how much of a share holds."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.ranker = MonotoneNetwork(inputs, _WIDTHS)
        self.decider = MonotoneNetwork(inputs + 1, _WIDTHS)

    def forward(self, inputs: Tensor, is_free: Tensor, groups: Groups) -> Verdict:
        shares = groups.softmax(self.ranker(inputs, is_free))
        logits = self._decide(inputs, is_free, shares.detach())
        return Verdict(shares, shares * logits.sigmoid(), groups.sum(shares * (-logits).sigmoid()))

    def log_odds(self, inputs: Tensor, is_free: Tensor, shares: Tensor) -> Tensor:
        """Return each candidate's log probability, but for a constant of its mention."""
        return self.ranker(inputs, is_free) + F.logsigmoid(self._decide(inputs, is_free, shares))

    def _decide(self, inputs: Tensor, is_free: Tensor, shares: Tensor) -> Tensor:
        return self.decider(torch.cat([inputs, 2 * shares[..., None]], dim=-1), F.pad(is_free, (0, 1)))


@cache
def _shipped() -> tuple[dict[str, Tensor], list[str]]:
    with safe_open(DEFAULT_SCORER, "pt") as file:
        return file.get_tensors(), file.metadata()["features"].split()
