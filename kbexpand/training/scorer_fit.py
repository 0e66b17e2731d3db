"""Fitting the scorer to its examples."""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor
from torch.nn import functional as F

from kbexpand.linking.signals.table import pad
from kbexpand.model.scorer import Scorer
from kbexpand.training.scorer_examples import Example

_STEPS, _BATCH, _RATE = 600, 512, 0.02
_PULL, _DECAY = 5.0, 80.0
"""Penalties on leaving the untrained weights, and on the correction. They weigh against the summed loss,
so a few examples change little and many decide."""
_FITS, _PER_FIT = 5, 8000
"""Fits from different starts agree on their pages but not on other text, so several are averaged."""
_KEPT = 0.8
"""How far the result goes from the untrained logits to the fitted ones, which are too sure of themselves
on text unlike their pages. Chosen by log loss on the dev sets."""


class _Group:
    """Examples with like numbers of candidates, so that padding them costs little."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.signals, self.present = map(torch.from_numpy, pad([example.signals for example in examples]))
        self.answers = torch.tensor([example.answer for example in examples]) % (self.present.shape[1] + 1)
        self.odds = torch.tensor([example.weight for example in examples])

    def loss(self, scorer: Scorer, members: Tensor | slice) -> Tensor:
        return F.cross_entropy(scorer(self.signals[members], self.present[members]), self.answers[members])


def fit_scorer(examples: Sequence[Example], seed: int) -> tuple[Scorer, float]:
    """A trained scorer, and its mean loss."""
    ordered = sorted(examples, key=lambda example: len(example.signals))
    groups = [_Group(list(like)) for _, like in groupby(ordered, lambda e: len(e.signals).bit_length())]
    total = sum(example.weight for example in examples)
    shares = {group: float(group.odds.sum()) / total for group in groups}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        fits = [_fit(shares, len(examples)) for _ in range(min(_FITS, 1 + len(examples) // _PER_FIT))]
        scorer = _blend(fits)
    with torch.no_grad():
        return scorer, sum(share * group.loss(scorer, slice(None)).item() for group, share in shares.items())


def _fit(shares: dict[_Group, float], examples: int) -> Scorer:
    scorer, every = Scorer(), torch.cat([group.signals[group.present] for group in shares])
    scorer.means, scorer.scales = every.mean(dim=0), every.std(dim=0, correction=0).clamp(min=0.05)
    scorer.place_weights.requires_grad_(False)
    weights, none = scorer.weights.detach().clone(), scorer.none.detach().clone()
    optimiser = torch.optim.Adam(scorer.parameters(), lr=_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, _STEPS)
    for _ in range(_STEPS):
        moved = ((scorer.weights - weights) * scorer.scales).square().sum() + (scorer.none - none).square()
        size = scorer.hidden.weight.square().sum() + scorer.correction.weight.square().sum()
        loss = (_PULL * moved + _DECAY * size) / examples
        for group, share in shares.items():
            drawn = torch.multinomial(group.odds, 1 + int(_BATCH * share), replacement=True)
            loss = loss + share * group.loss(scorer, drawn)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return scorer


def _blend(fits: Sequence[Scorer]) -> Scorer:
    """One scorer whose logits are the fits' mean, drawn back towards the untrained ones."""
    each = {name: [fit.state_dict()[name] for fit in fits] for name in fits[0].state_dict()}
    state = {name: torch.cat(each[name]) for name in ("hidden.weight", "hidden.bias")}
    state["correction.weight"] = torch.cat(each["correction.weight"], dim=1) * _KEPT / len(fits)
    scorer = Scorer(len(state["hidden.bias"]))
    for name in ("weights", "none"):
        state[name] = scorer.state_dict()[name].lerp(torch.stack(each[name]).mean(dim=0), _KEPT)
    scorer.load_state_dict(fits[0].state_dict() | state)
    return scorer
