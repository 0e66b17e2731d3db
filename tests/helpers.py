import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from rig.processes import PROGRAM

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "kbexpand" / "demo"

NAMES = [f"name{n}" for n in range(12)]
TOPICS = [[f"topic{t}word{w}" for w in range(4)] for t in range(5)]
FILLERS = [f"filler{n}" for n in range(8)]
WORDS = [*NAMES, *FILLERS, *(word for topic in TOPICS for word in topic)]

S3 = pytest.param("s3", marks=pytest.mark.slow)
"""A storage to run a test on, beside "disk"."""

quick = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the outside data in {path} is not here")
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def document(text, *surfaces, **fields):
    """A document with a mention at the first occurrence of each surface."""
    spans = [(text.index(surface), text.index(surface) + len(surface)) for surface in surfaces]
    return {"text": text, "mentions": [{"start": start, "end": end, **fields} for start, end in spans]}


def linked_ids(kb, *documents):
    return [m.link and m.link.id for linked in kb.link(documents) for m in linked.mentions]


def cosine(first, second):
    return float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))


@contextmanager
def running(*arguments, **options):
    """The program in a process of its own, which is ended with the block."""
    with subprocess.Popen([*PROGRAM, *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait(120)
