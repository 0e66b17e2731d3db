"""Fitting the scorer to its examples: from nothing for the shipped default, or onward from that."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from kbexpand.linking.features.table import pad
from kbexpand.model.scorer import Scorer

_BATCH, _GROUPS = 64, 4
"""A step reads so many groups of this many examples. Those of a group have like numbers of candidates."""
_RATE, _DECAY = 3e-3, 0.6
"""A weaker decay does better in the fields of the examples, and worse in other fields."""
_ADAPTING_RATE, _ADAPTING_STEPS = 5e-4, 400
_PULL = 400.0
"""The penalty on leaving the starting weights. It weighs against the summed loss, so a few examples change
little and many decide. With a tenth of it, the scorer forgets some of what it knew of other fields."""

Spoil = Callable[[Tensor], Tensor]
"""It disturbs [mentions, candidates, FEATURES] at random, so that the scorer leans on no one feature."""


class Example(NamedTuple):
    features: np.ndarray
    """[candidates, FEATURES]."""
    right: np.ndarray
    """Which candidates are right. Where none is, "none" is."""
    weight: float


def fit_scorer(
    examples: Sequence[Example],
    features: Sequence[str],
    members: int,
    steps: int,
    spoil: Spoil,
    seed: int = 0,
) -> Scorer:
    """Each member is fitted by itself. They differ most on unlike examples, where their mean is safer."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        scorer = Scorer(features, members)
        sample = torch.from_numpy(
            np.concatenate([e.features for e in examples[:: 1 + len(examples) // 5000]])
        )
        sample = sample[:, scorer.columns].float()
        scorer.means, scorer.scales = sample.mean(dim=0), sample.std(dim=0).clamp(min=0.2)
        for number, member in enumerate(scorer.members):
            torch.manual_seed(seed + number)
            (alone := copy.deepcopy(scorer)).members = torch.nn.ModuleList([member])
            optimiser = torch.optim.AdamW(member.parameters(), _RATE, weight_decay=_DECAY)
            _descend(alone, optimiser, _steps(examples, steps, seed + number), steps, spoil, lambda: 0)
    return scorer


def adapt_scorer(start: Scorer, examples: Sequence[Example], seed: int) -> tuple[Scorer, float]:
    """A copy that has learned these examples too, and its loss over the last steps."""
    scorer, steps = copy.deepcopy(start).requires_grad_(True), min(_ADAPTING_STEPS, 20 + len(examples) // 20)
    pairs = list(zip(scorer.parameters(), start.parameters(), strict=True))

    def penalty() -> Tensor | float:
        return _PULL / len(examples) * sum((new - old.detach()).square().sum() for new, old in pairs)

    optimiser = torch.optim.Adam(scorer.parameters(), _ADAPTING_RATE)
    return scorer, _descend(
        scorer, optimiser, _steps(examples, steps, seed), steps, lambda table: table, penalty
    )


def loss_of(scorer: Scorer, examples: Sequence[Example], spoil: Spoil = lambda table: table) -> Tensor:
    table, present = map(torch.from_numpy, pad([example.features for example in examples]))
    right = torch.from_numpy(pad([example.right for example in examples])[0]) > 0
    right = torch.cat([right, ~right.any(dim=1, keepdim=True)], dim=1)
    return (
        -F.log_softmax(scorer(spoil(table), present), dim=1).masked_fill(~right, -1e4).logsumexp(dim=1).mean()
    )


def _steps(examples: Sequence[Example], count: int, seed: int) -> Iterator[list[list[Example]]]:
    random, weights = np.random.default_rng(seed), np.array([example.weight for example in examples], float)
    drawn = random.choice(len(examples), count * _GROUPS * _BATCH, p=weights / weights.sum())
    sizes = np.array([len(example.right) for example in examples])
    groups = random.permutation(drawn[np.argsort(sizes[drawn], kind="stable")].reshape(-1, _BATCH))
    for step in groups.reshape(count, _GROUPS, _BATCH).tolist():
        yield [[examples[index] for index in group] for group in step]


def _descend(
    scorer: Scorer,
    optimiser: torch.optim.Optimizer,
    batches: Iterator[list[list[Example]]],
    steps: int,
    spoil: Spoil,
    penalty: Callable[[], Tensor | float],
) -> float:
    schedule, losses = (
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: min((n + 1) / 20, 1 - n / steps)),
        [],
    )
    for groups in batches:
        loss = torch.stack([loss_of(scorer, group, spoil) for group in groups]).mean()
        optimiser.zero_grad()
        (loss + penalty()).backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    return float(np.mean(losses[-20:]))
