"""Showing a training run's progress, which its first worker writes to the run's folder."""

import json
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from statistics import fmean
from typing import Any

log = logging.getLogger(__name__)

_SECONDS = 10


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


@contextmanager
def following(read: Callable[[], bytes]) -> Iterator[None]:
    """Log a summary of the events that are added to these JSON Lines while the block runs."""
    stop = threading.Event()

    def follow(offset: int) -> None:
        finished = False
        while not finished:
            finished = stop.wait(_SECONDS)
            lines = []
            with suppress(OSError):  # The run itself reports a storage that stays away.
                lines = read()[offset:].splitlines(keepends=True)
            offset += sum(map(len, lines))
            events = [json.loads(line) for line in lines]
            for stage in dict.fromkeys(event["stage"] for event in events):
                log.info("%s: %s", stage, _summary([event for event in events if event["stage"] == stage]))

    thread = threading.Thread(target=follow, args=(len(read()),), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _summary(events: list[dict[str, Any]]) -> str:
    latest = {key: value for event in events for key, value in event.items()}
    if "loss" in latest:
        latest["loss"] = fmean(event["loss"] for event in events if "loss" in event)
    wording = {
        "done": "{done:,} of {of:,}",
        "step": "step {step:,}",
        "examples": "{examples:,} examples",
        "loss": "loss {loss:.3f}",
        "dev_loss": "dev loss {dev_loss:.3f}",
    }
    parts = [text.format(**latest) for key, text in wording.items() if key in latest]
    for key, scope in (("left", "this stage"), ("run_left", "the run")):
        if latest.get(key) is not None:
            parts.append(f"{duration(latest[key])} left in {scope}")
    return ", ".join(parts)
