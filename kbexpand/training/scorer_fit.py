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


def fit_scorer(scorer: Scorer, examples: Sequence[Example], seed: int) -> float:
    """Train in place, and return the mean loss."""
    ordered = sorted(examples, key=lambda example: len(example.signals))
    groups = [_Group(list(like)) for _, like in groupby(ordered, lambda e: len(e.signals).bit_length())]
    shares = [float(group.odds.sum()) / sum(example.weight for example in examples) for group in groups]
    every = torch.cat([group.signals[group.present] for group in groups])
    scorer.means, scorer.scales = every.mean(dim=0), every.std(dim=0, correction=0).clamp(min=0.05)
    weights, none = scorer.weights.detach().clone(), scorer.none.detach().clone()
    optimiser = torch.optim.Adam(scorer.parameters(), lr=_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, _STEPS)
    random = torch.Generator().manual_seed(seed)
    for _ in range(_STEPS):
        moved = ((scorer.weights - weights) * scorer.scales).square().sum() + (scorer.none - none).square()
        size = scorer.hidden.weight.square().sum() + scorer.correction.weight.square().sum()
        loss = (_PULL * moved + _DECAY * size) / len(examples)
        for group, share in zip(groups, shares, strict=True):
            drawn = torch.multinomial(group.odds, 1 + int(_BATCH * share), replacement=True, generator=random)
            loss = loss + share * group.loss(scorer, drawn)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        scorer.weights.lerp_(weights, 1 - _KEPT)
        scorer.none.lerp_(none, 1 - _KEPT)
        scorer.correction.weight.mul_(_KEPT)
        return sum(
            share * g.loss(scorer, slice(None)).item() for g, share in zip(groups, shares, strict=True)
        )
