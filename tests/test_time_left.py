"""The time that a long command says is left."""

import logging
import re
from types import SimpleNamespace

import pytest

from kbexpand.files import progress


@pytest.mark.parametrize("workers", [1, 2, 8])
def test_the_first_figure_leaves_out_the_start(monkeypatch, workers):
    """The workers take 30 s to start, and then finish a chunk each every 10 s, a moment apart."""
    clock, lines = SimpleNamespace(monotonic=lambda: now), []
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "log", logger := logging.Logger("progress", logging.WARNING))
    monkeypatch.setattr(logger, "info", lambda text: lines.append((now, text)))
    now = 0
    with progress.counting("entities", 600 * workers, log_every=0) as advance:
        for chunk in range(6 * workers):
            now = 40 + 10 * (chunk // workers) + chunk % workers / 10
            advance(100)
    ends = [at + int(left[1]) for at, text in lines if (left := re.search(r", (\d+) s left", text))]
    assert len(ends) == 5 * workers
    assert all(abs(end - now) < 20 for end in ends)
    assert abs(ends[0] - now) < 10


def test_a_resumed_job_forgets_the_pace_of_what_was_already_done(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(progress, "time", clock)
    now = 0
    pace = progress._Pace()
    for chunk in range(1, 9):
        now += 1 if chunk <= 5 else 100
        left = pace.seconds_left(chunk, total=60)
    assert left == 52 * 100
