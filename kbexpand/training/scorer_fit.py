"""Fitting the scorer to its examples."""

from collections.abc import Sequence

import torch
from torch.nn import functional as F

from kbexpand.linking.signals.table import pad
from kbexpand.model.scorer import Scorer
from kbexpand.training.scorer_examples import Example

_STEPS, _BATCH, _RATE = 600, 512, 0.02
_PULL, _DECAY = 5.0, 80.0
"""Penalties on leaving the untrained weights, and on the correction. They weigh against the summed loss,
so a few examples change little and many decide."""
_KEPT = 0.75
"""How far the result goes from the untrained logits to the fitted ones, which are too sure of themselves
on text unlike their pages. Chosen by log loss on the dev sets."""


def fit_scorer(scorer: Scorer, examples: Sequence[Example], seed: int) -> float:
    """Train in place, and return the mean loss."""
    signals, present = map(torch.from_numpy, pad([example.signals for example in examples]))
    answers = torch.tensor([example.answer for example in examples]) % (present.shape[1] + 1)
    odds = torch.tensor([example.weight for example in examples])
    scorer.means = signals[present].mean(dim=0)
    scorer.scales = signals[present].std(dim=0, correction=0).clamp(min=0.05)
    weights, none = scorer.weights.detach().clone(), scorer.none.detach().clone()
    optimiser = torch.optim.Adam(scorer.parameters(), lr=_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, _STEPS)
    random = torch.Generator().manual_seed(seed)
    for _ in range(_STEPS):
        batch = torch.multinomial(odds, _BATCH, replacement=True, generator=random)
        loss = F.cross_entropy(scorer(signals[batch], present[batch]), answers[batch])
        moved = ((scorer.weights - weights) * scorer.scales).square().sum() + (scorer.none - none).square()
        size = scorer.hidden.weight.square().sum() + scorer.correction.weight.square().sum()
        optimiser.zero_grad()
        (loss + (_PULL * moved + _DECAY * size) / len(examples)).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        scorer.weights.lerp_(weights, 1 - _KEPT)
        scorer.none.lerp_(none, 1 - _KEPT)
        scorer.correction.weight.mul_(_KEPT)
        return F.cross_entropy(scorer(signals, present), answers).item()
