"""The small model that weighs what labels say, and adds that to log odds.

Its weights are the same for every knowledge base. What it learns of one catalogue, it computes from that
catalogue's labels alone, so withdrawing a label withdraws all that the label did.
"""

from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.shipped import DEFAULTS

DEFAULT_LABELS = DEFAULTS / "labels.npz"
TRAITS = [
    "known_name", "spelling", "meaning", "mention_matched", "name_matched", "other_number",
    "worst_mention_word", "worst_name_word", "names", "exact_prior", "popularity", "sentence",
    "description_words", "capitalised", "surface_words",
]  # fmt: skip
"""The scorer's features whose weights each knowledge base adjusts for itself."""
MEMBERS = 4
NEVER = -100.0
"""Log odds that add nothing to others."""
_PARAMETERS = len(TRAITS) + 3
"""Of one catalogue: an offset, the trust in the scorer, the traits, and the bias in what gets labelled."""
_FREE_BIAS = 9
"""Where users may have labelled mostly mistakes, the bias has a prior so many times wider than it starts."""
_OF_SURFACE = 10
"""So many of a span's features come first, and are those of the labels of its surface or of one across it."""
_LINKED = 0
"""Among those, the count of the labels that name an entity."""
_NAMED = 3
"""In the opinion of a span, whether an entity goes by its surface."""


class Residuals(NamedTuple):
    """Sums over the labels, by each of a catalogue's parameters, where all of those are zero."""

    slope: np.ndarray
    """Of the labels' log likelihood."""
    curvature: np.ndarray
    """Its expected curvature."""
    spread: np.ndarray
    """The outer products of the labels' slopes. Steps that are measured by these cannot run away."""


class Evidence(NamedTuple):
    """Of some mentions. All but the residuals begin with [mentions, candidates]."""

    log_odds: np.ndarray
    opinion: np.ndarray
    """The features that are known with no labels."""
    labels: np.ndarray
    """Those that labels give. With no labels they would be zeros."""
    terms: np.ndarray
    """What the catalogue's parameters multiply."""
    residuals: Residuals


class SpanEvidence(NamedTuple):
    """Of the spans of a raw text, as `Evidence` is of candidates. Each array begins with [spans]."""

    log_odds: np.ndarray
    opinion: np.ndarray
    labels: np.ndarray


class Shift(nn.Module):
    """What a network says with the labels' features, less what it says without them."""

    def __init__(self, opinion: int, labels: int, width: int) -> None:
        super().__init__()
        self.opinion = nn.Linear(opinion, width)
        self.labels = nn.Linear(labels, width, bias=False)
        self.rest = nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.direct = nn.Linear(labels, 1, bias=False)
        nn.init.zeros_(self.direct.weight)

    def forward(self, opinion: Tensor, labels: Tensor) -> Tensor:
        """Return [...]: the log odds to add, from [..., features] of each kind."""
        before = self.opinion(opinion)
        after = before + self.labels(labels)
        return (self.direct(labels) + self.rest(after) - self.rest(before)).squeeze(-1)


class CataloguePrior(nn.Module):
    """How far the parameters of a catalogue are expected to lie from zero, which is the default scorer."""

    def __init__(self) -> None:
        super().__init__()
        self.log_widths = nn.Parameter(torch.full((_PARAMETERS,), -1.0))
        self.centres = nn.Parameter(torch.zeros(_PARAMETERS - 2))
        """The value of each term at which its parameter changes nothing."""
        self.caution = nn.Parameter(torch.tensor(0.0))

    def forward(self, residuals: Residuals) -> Tensor:
        """Return [2, parameters]: one Newton step toward the likeliest parameters of a catalogue.

        The first row takes the labels for a fair sample. The second allows for their being mostly mistakes.
        """
        slope, curvature, spread = map(_tensor, residuals)
        curvature = torch.lerp(curvature, spread, self.caution.sigmoid())
        identity = torch.eye(_PARAMETERS)
        centring = identity - F.pad(self.centres[None], (1, 1, 0, _PARAMETERS - 1))
        widths = torch.ones(2, 1, _PARAMETERS)
        widths[:, 0, -1] = torch.tensor([0, _FREE_BIAS])
        roots = centring * self.log_widths.exp() * widths
        steps = torch.linalg.solve(identity + roots.mT @ curvature @ roots, roots.mT @ slope[:, None])
        return (roots @ steps).squeeze(-1)


class LabelNetwork(nn.Module):
    """One member of the model. It has a part for candidates, and two for spans."""

    def __init__(self) -> None:
        super().__init__()
        self.prior = CataloguePrior()
        self.candidates = Shift(opinion=11, labels=69, width=32)
        self.spans = Shift(opinion=10, labels=22, width=16)
        self.presence = nn.Parameter(torch.zeros(_OF_SURFACE))
        self.recurrence = nn.Linear(10 + _OF_SURFACE, 1)

    def forward(self, evidence: Evidence) -> Tensor:
        """Return [mentions, candidates]: what to add to the log odds."""
        parameters = self.prior(evidence.residuals)
        adapted = _tensor(evidence.terms) @ parameters[:, :-1].T
        shares = F.pad(_tensor(evidence.log_odds), (0, 1)).softmax(dim=1)[:, :-1, None]
        of_likeliest = (shares * adapted).sum(dim=1, keepdim=True).expand_as(adapted)
        bias = parameters[1, -1].expand_as(shares)
        labels = torch.cat([_tensor(evidence.labels), adapted, of_likeliest, bias], dim=-1)
        return self.candidates(_tensor(evidence.opinion), labels)

    def of_spans(self, evidence: SpanEvidence) -> Tensor:
        """Return [spans]: what to add to the log odds that each is a mention."""
        return self.spans(_tensor(evidence.opinion), _tensor(evidence.labels))

    def of_presence(self, evidence: SpanEvidence) -> Tensor:
        """Return [spans, 2]: what to add to the mention model's log odds, and those of the labels alone.

        It reads only the labels of a span's own surface. What else labels say holds in no other field.
        The labels speak alone for a surface that is no entity's name, which the mention model must doubt.
        """
        opinion = _tensor(evidence.opinion)
        labels = _tensor(evidence.labels[:, :_OF_SURFACE])
        is_nickname = (labels[:, _LINKED] > 0) & (opinion[:, _NAMED] == 0)
        recurs = self.recurrence(torch.cat([opinion, labels], dim=1))[:, 0]
        return torch.stack([labels @ self.presence, torch.where(is_nickname, recurs, NEVER)], dim=1)


class LabelModel(nn.Module):
    """The mean of a few networks, each of which was fitted without some families of sets."""

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(LabelNetwork() for _ in range(MEMBERS))
        self.heard = list(range(MEMBERS))
        """The members whose mean it gives. A benchmark leaves only the one that never saw its set."""

    def member(self, number: int) -> LabelNetwork:
        """Return one of its networks."""
        return cast(LabelNetwork, self.members[number])

    @torch.no_grad()
    def shifts(self, evidence: Evidence) -> np.ndarray:
        """Return [mentions, candidates]: what to add to the log odds."""
        return np.mean([self.member(number)(evidence).numpy() for number in self.heard], axis=0)

    @torch.no_grad()
    def span_shifts(self, evidence: SpanEvidence) -> np.ndarray:
        """Return [spans]: what to add to the log odds that each is a mention."""
        return np.mean([self.member(number).of_spans(evidence).numpy() for number in self.heard], axis=0)

    @torch.no_grad()
    def of_presence(self, evidence: SpanEvidence) -> np.ndarray:
        """Return [spans, 2]: what to add to the mention model's log odds, and those of the labels alone."""
        return np.mean([self.member(number).of_presence(evidence).numpy() for number in self.heard], axis=0)

    def ship(self) -> None:
        """Make it the package's default."""
        weights: dict[str, Any] = {name: x.half().numpy() for name, x in self.state_dict().items()}
        np.savez_compressed(DEFAULT_LABELS, **weights)


@cache
def default_label_model() -> LabelModel:
    """Return the one that the package ships, which serves every scorer. defaults/labels.md is its card."""
    with torch.device("meta"):
        model = LabelModel()
    with np.load(DEFAULT_LABELS) as weights:
        model.load_state_dict({name: _tensor(weights[name]) for name in weights}, assign=True)
    return model.eval()


def _tensor(array: np.ndarray) -> Tensor:
    return torch.as_tensor(array, dtype=torch.float32)
