"""How far a long command is: a bar on a terminal, and lines of the log anywhere else."""

import logging
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

from kbexpand.records.errors import harmless

log = logging.getLogger(__name__)

Item = TypeVar("Item")


def duration(seconds: float) -> str:
    """Return a time in words, such as '2 min 5 s'."""
    minutes, seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


@contextmanager
def status(log_every: float = 0) -> Iterator[Callable[[float, str], None]]:
    """Give a function that shows the share that is done, and a text."""
    hidden = not (log.isEnabledFor(logging.INFO) and sys.stderr.isatty())
    layout = "{percentage:3.0f}% |{bar:20}| {desc}"
    logged = time.monotonic()
    columns = 0 if hidden else os.get_terminal_size(sys.stderr.fileno()).columns  # Some terminals say 0.
    with tqdm(
        total=1, disable=hidden, leave=False, bar_format=layout, ncols=(columns or 80) - 1, nrows=9
    ) as bar:

        def show(share: float, text: str) -> None:
            nonlocal logged
            if not hidden:
                bar.n = min(share, 1)
                bar.set_description_str(harmless(text))
            elif time.monotonic() - logged >= log_every:
                logged = time.monotonic()
                log.info(text)

        yield show


class _Pace:
    """The rate since the first result, which had to wait for workers to start and models to load.

    A resumed job races through what is already done. So it measures afresh after a wait that is twice as
    long as all that the last estimate rested on.
    """

    def __init__(self) -> None:
        self._began = self._first_at = time.monotonic()
        self._first_done = 0
        self._stale_at = math.inf

    def seconds_left(self, done: int, total: int) -> float | None:
        """Return the time that is left, or None while it is too early to tell."""
        now = time.monotonic()
        if not self._first_done or now > self._stale_at:
            self._first_done = done
            self._first_at = now
            self._stale_at = math.inf
        since = now - self._first_at
        more = done - self._first_done
        # Workers that start together finish their first chunks together, which says nothing of the rate.
        if not more or 5 * since < self._first_at - self._began:
            return None
        self._stale_at = now + 2 * since
        return since * (total - done) / more


@contextmanager
def counting(noun: str, total: int | None, log_every: float = 10) -> Iterator[Callable[[int], None]]:
    """Give a function that counts so many more as done."""
    done = 0
    pace = _Pace()
    with status(log_every) as show:

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if not total:
                show(0, f"{done:,} {noun}")
                return
            seconds = pace.seconds_left(done, total)
            left = "" if seconds is None else f", {duration(seconds)} left"
            show(done / total, f"{done:,} of {total:,} {noun}{left}")

        if log_every or sys.stderr.isatty():
            advance(0)
        yield advance


def counted(items: Sequence[Item], noun: str) -> Iterator[Item]:
    """Yield the items, and count each as done once the next is asked for."""
    with counting(noun, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


class Lines(logging.Handler):
    """Writes the log above any bar, without the control characters that it may quote."""

    def emit(self, record: logging.LogRecord) -> None:
        """Write one line."""
        tqdm.write(harmless(self.format(record)), sys.stderr)
