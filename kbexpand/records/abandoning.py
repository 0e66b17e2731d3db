"""Dropping work whose caller has left. Long loops call `stop_if_abandoned` between their batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

HasLeft = Callable[[], bool]

caller_has_left = ContextVar[HasLeft]("caller_has_left", default=lambda: False)


class Abandoned(Exception):
    """Nobody waits for this work any more."""


@contextmanager
def unless(has_left: HasLeft) -> Iterator[None]:
    """Make the block raise `Abandoned` at its next batch once `has_left` holds."""
    token = caller_has_left.set(has_left)
    try:
        yield
    finally:
        caller_has_left.reset(token)


def stop_if_abandoned() -> None:
    """Raise `Abandoned` if the caller has left. Outside `unless`, it does nothing."""
    if caller_has_left.get()():
        raise Abandoned
