"""Showing a training run's progress, which its first worker writes to the run's folder."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from statistics import fmean
from typing import Any

from kbexpand.files.progress import duration, status

_SECONDS = 10


@contextmanager
def following(read: Callable[[], bytes]) -> Iterator[None]:
    """Show a summary of the events that are added to these JSON Lines while the block runs."""
    stop = threading.Event()

    def follow(offset: int, show: Callable[[float, str], None]) -> None:
        finished = False
        while not finished:
            finished = stop.wait(_SECONDS)
            lines = []
            with suppress(OSError):  # The run itself reports a storage that stays away.
                lines = read()[offset:].splitlines(keepends=True)
            offset += sum(map(len, lines))
            events = [json.loads(line) for line in lines]
            for stage in dict.fromkeys(event["stage"] for event in events):
                latest = _latest([event for event in events if event["stage"] == stage])
                show(_share(latest), f"{stage}: {_summary(latest)}")

    with status() as show:
        thread = threading.Thread(target=follow, args=(len(read()), show), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def _latest(events: list[dict[str, Any]]) -> dict[str, Any]:
    latest = {key: value for event in events for key, value in event.items()}
    if "loss" in latest:
        latest["loss"] = fmean(event["loss"] for event in events if "loss" in event)
    return latest


def _share(latest: dict[str, Any]) -> float:
    """Of the run, if it has a time. Otherwise of the stage."""
    if latest.get("run_left") is not None:
        return latest["seconds"] / max(1, latest["seconds"] + latest["run_left"])
    return latest["done"] / max(1, latest["of"]) if "done" in latest else latest.get("share", 1.0)


def _summary(latest: dict[str, Any]) -> str:
    wording = {
        "done": "{done:,} of {of:,}",
        "step": "step {step:,}",
        "examples": "{examples:,} examples",
        "loss": "loss {loss:.3f}",
        "dev_loss": "dev loss {dev_loss:.3f}",
        "threshold": "threshold {threshold:.2f}",
        "given_f1": "the {model} model has an F1 of {given_f1:.3f}, and of {raw_f1:.3f} in raw text",
    }
    parts = [text.format(**latest) for key, text in wording.items() if key in latest]
    if "kept" in latest:
        parts.append("kept" if latest["kept"] else "no better than the shipped one, which stays")
    for key, scope in (("left", "this stage"), ("run_left", "the run")):
        if latest.get(key) is not None:
            parts.append(f"{duration(latest[key])} left in {scope}")
    return ", ".join(parts)
