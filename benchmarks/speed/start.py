"""How soon the commands answer, on the demo's 31 entities. Each time is the median of a few turns."""

import json
import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import psutil

from kbexpand import KnowledgeBase
from rig.processes import PROGRAM, free_port, listens, wait_until
from speed.workshop import Ratios, Workshop

_TURNS = 3
_TEXT = "The Sun is a star."


class Times(NamedTuple):
    """Seconds on the clock, and of the processor. Only the second means much on a busy machine."""

    wall: float
    processor: float


def _until_its_end(*command: object) -> Times:
    began = time.perf_counter()
    before = sum(psutil.Process().cpu_times()[2:4])
    subprocess.run(command, check=True, capture_output=True)
    return Times(time.perf_counter() - began, sum(psutil.Process().cpu_times()[2:4]) - before)


def _until_the_first_answer(kb: Path) -> Times:
    port = free_port()
    began = time.perf_counter()
    command = [*PROGRAM, "serve", "--kb", kb, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as service:
        try:
            wait_until(lambda: _answers(port), service)
            root = psutil.Process(service.pid)
            used = sum(sum(process.cpu_times()[:4]) for process in (root, *root.children(recursive=True)))
            return Times(time.perf_counter() - began, used)
        finally:
            service.terminate()


def _answers(port: int) -> bool:
    if not listens(port):
        return False
    request = {"documents": [{"text": _TEXT}]}
    try:
        return httpx.post(
            f"http://127.0.0.1:{port}/v1/link", json=request, timeout=60, trust_env=False
        ).is_success
    except httpx.TransportError:  # It had only tried whether the port is free.
        return False


def measure(workshop: Workshop) -> Ratios:
    with workshop.scratch() as folder:
        kb = folder / "kb"
        entities = (files("kbexpand.demo") / "entities.jsonl").read_text().splitlines()
        KnowledgeBase.create(kb).register(map(json.loads, entities))
        turns = [
            (
                _until_its_end(sys.executable, "-c", "import torch"),
                _until_its_end(*PROGRAM, "link", "--text", _TEXT, "--kb", kb),
                _until_the_first_answer(kb),
            )
            for _ in range(_TURNS)
        ]
    for clock in Times._fields:
        importing, linking, serving = (
            median(getattr(times, clock) for times in side) for side in zip(*turns, strict=True)
        )
        yield f"{clock} seconds of link --text, and of importing torch", linking, importing
        yield f"{clock} seconds until serve's first answer, and of link --text", serving, linking
