"""A long-lived writer's memory, and how the time of a write grows with its size."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from kbexpand import KnowledgeBase

_EDITS = 20_000
_STEP = 2000
_ENTITIES = 200


def run(folder: Path, base: Path) -> Iterator[dict]:
    yield from sizes(folder, base)
    yield from memory(folder, base)


def memory(folder: Path, base: Path) -> Iterator[dict]:
    kb = KnowledgeBase.create(folder / "edited", base)
    held = []
    kb.register({"id": n, "name": f"Item {n}"} for n in range(_ENTITIES))
    for start in range(0, _EDITS, _STEP):
        began = time.process_time()
        for n in range(start, start + _STEP):
            kb.edit(str(n % _ENTITIES), add_aliases=[f"a{n}"], remove_aliases=[f"a{n - _ENTITIES}"])
        # Mapped files are left out: the system takes their pages back at will, which could hide a leak.
        used = psutil.Process().memory_info()
        held.append(used.rss - used.shared)
        each = round(1000 * (time.process_time() - began) / _STEP)
        yield {"edits": start + _STEP, "MB": held[-1] // 10**6, "CPU ms an edit": each}
    assert held[-1] < 1.1 * held[0], "the writer's memory grows"


def sizes(folder: Path, base: Path) -> Iterator[dict]:
    def cost(write: Callable[[KnowledgeBase], object]) -> float:
        kb = KnowledgeBase.create(folder / f"kb{time.monotonic_ns()}", base)
        kb.register([{"id": "e", "name": "E"}])
        began = time.process_time()
        write(kb)
        return time.process_time() - began

    def adding(count: int) -> float:
        return cost(lambda kb: kb.edit("e", add_aliases=[f"Alias {n}" for n in range(count)]))

    def registering(name: str) -> float:
        entities = [{"id": n, "name": name.format(n), "description": f"Kind {n}"} for n in range(20_000)]
        return cost(lambda kb: kb.register(entities))

    adding(10)  # The first write also loads what later ones reuse.
    yield {"10,000 aliases over 1,000": round(adding(10_000) / adding(1000), 1)}
    yield {"20,000 namesakes over distinct names": round(registering("Item") / registering("Item {}"), 1)}
