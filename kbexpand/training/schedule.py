"""Fitting a run to its time: where it stands, how long each stage has, and the learning rate."""

import time
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from pydantic import ConfigDict

from kbexpand.records.core import Record

_WARM_UP = 0.06


class Position(Record):
    """Where a run stands. Times are seconds of training, summed over its resumptions."""

    model_config = ConfigDict(extra="ignore")  # An earlier release's checkpoint says more.

    stage: int = 0
    step: int = 0
    stage_began: float = 0
    best_loss: float | None = None
    best_step: int = 0
    spent: float = 0
    workers: int = 0


class Clock:
    """It starts with the workers, so neither preparing a run nor a pause in it counts against `--minutes`."""

    def __init__(self, minutes: float | None, resumed: Position) -> None:
        self._limit = None if minutes is None else 60 * minutes
        self._origin = time.time() - resumed.spent

    @property
    def spent(self) -> float:
        """The seconds that the run has taken."""
        return time.time() - self._origin

    @property
    def left(self) -> float | None:
        """The seconds that remain, if it has a limit."""
        return None if self._limit is None else max(0.0, self._limit - self.spent)

    def used(self, position: Position, shares: Sequence[float]) -> float:
        """The fraction of its time that the current stage has used. What one leaves goes to the rest."""
        if self._limit is None:
            return 0.0
        allowed = (
            (self._limit - position.stage_began) * shares[position.stage] / sum(shares[position.stage :])
        )
        return (self.spent - position.stage_began) / allowed if allowed > 0 else 1.0


def checkpoint_interval(least: float, cost: float, share: float) -> float:
    """The seconds of training between two checkpoints, so that those take at most this share of the time."""
    return max(least, cost * (1 / share - 1))


def rate_factor(progress: float, step: int) -> float:
    """Linear warm-up, then linear decay to zero, over a stage's progress from 0 to 1."""
    return min(max(progress / _WARM_UP, (step + 1) / 10_000), (1 - progress) / (1 - _WARM_UP))


class ExampleOrder:
    """The examples, shuffled anew for each epoch. It is the same for any number of workers."""

    def __init__(self, weights: np.ndarray, seed: Sequence[int]) -> None:
        self._weights = weights
        self._seed = seed
        self._epoch = lru_cache(maxsize=2)(self._shuffle)

    def _shuffle(self, epoch: int) -> np.ndarray:
        waits = np.random.default_rng([*self._seed, 0, epoch]).exponential(size=len(self._weights))
        return np.argsort(waits / self._weights)

    def draw(self, turn: int) -> tuple[int, np.random.Generator]:
        """The example that comes at this turn, and the randomness for its masks."""
        epoch, place = divmod(turn, len(self._weights))
        return int(self._epoch(epoch)[place]), np.random.default_rng([*self._seed, 1, turn])
