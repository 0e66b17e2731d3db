"""The service under load, as ratios within one run.

    python benchmarks/service_load.py KB DOCUMENTS.jsonl

It registers thousands of entities and leaves them there: give it a copy of a KB that matters.
"""

import json
import secrets
import statistics
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from serving import served

from kbexpand import KnowledgeBase

CLIENTS, WRITES_A_SECOND = 16, 10


def rate(call: Callable[[Any], object], items: Sequence[Any], clients: int) -> float:
    began = time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(call, items))
    return len(items) / (time.monotonic() - began)


def p95(call: Callable[[Any], object], items: Sequence[Any]) -> float:
    return statistics.quantiles([1000 / rate(call, [item], 1) for item in items], n=20)[-1]


def report(measure: str, value: float, reference: float) -> None:
    figures = {"value": value, "reference": reference, "ratio": value / reference}
    print(json.dumps({"measure": measure} | {k: round(v, 2) for k, v in figures.items()}), flush=True)


def main(kb: str, path: str) -> None:
    documents = list(map(json.loads, Path(path).read_bytes().splitlines()))
    with served(kb) as client:

        def link(document: dict[str, Any]) -> None:
            client.post("/link", json={"documents": [document]}).raise_for_status()

        def register(_: object) -> None:
            name = f"Skylark {secrets.token_hex(4).upper()}"
            entity = {"name": name, "description": "A weather satellite in polar orbit."}
            client.put(f"/entities/{name}", json=entity).raise_for_status()

        (here := KnowledgeBase(kb)).link(documents)  # Both sides are timed with warm caches.
        rate(link, documents, CLIENTS)
        alone = len(documents) * rate(here.link, [documents], 1)
        report("documents a second: 16 clients, and one process", rate(link, documents, CLIENTS), alone)

        idle, done = p95(link, documents), threading.Event()

        def write_steadily(pool: ThreadPoolExecutor) -> None:
            writes = []
            while not done.wait(1 / WRITES_A_SECOND):
                writes.append(pool.submit(register, None))
            for write in writes:
                write.result()

        with ThreadPoolExecutor(CLIENTS) as pool:
            writing = pool.submit(write_steadily, pool)
            busy = p95(link, documents)
            done.set()
            writing.result()
        report("link p95 in ms: during 10 registrations a second, and idle", busy, idle)

        one = rate(register, range(200), 1)
        report("registrations a second: 16 clients, and one", rate(register, range(2000), CLIENTS), one)


if __name__ == "__main__":
    main(*sys.argv[1:])
