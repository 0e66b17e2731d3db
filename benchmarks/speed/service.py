"""The service on 39,900 Wikipedia entities, with open candidates. Its clients share its cores."""

import itertools
import statistics
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from kbexpand import KnowledgeBase
from rig.serving import Service
from speed.workshop import NEWS, Ratios, Workshop, seconds

_CLIENTS = 16
_WRITES_A_SECOND = 10
_FLOOD = 50_000
_IN_REQUEST = 10


def rate(call: Callable[[Any], object], items: Sequence[Any], clients: int) -> float:
    with ThreadPoolExecutor(clients) as pool:
        return len(items) / seconds(lambda: list(pool.map(call, items)))


def p95(call: Callable[[Any], object], items: Sequence[Any]) -> float:
    return statistics.quantiles([1000 * seconds(call, item) for item in items], n=20)[-1]


def link_one(service: Service, document: dict[str, Any]) -> None:
    service.client.post("/link", json={"documents": [document]}).raise_for_status()


def link_rates(service: Service, kb: Path, documents: Sequence[dict[str, Any]]) -> tuple[float, float]:
    """Documents a second: one a request from 16 clients, and in batches in this process. They take turns."""
    link = partial(link_one, service)
    here = KnowledgeBase(kb)
    here.link(documents[:_CLIENTS])
    rate(link, documents[:_CLIENTS], _CLIENTS)
    thirds = [documents[start::3] for start in range(3)]
    turns = [(len(d) / rate(link, d, _CLIENTS), seconds(here.link, d)) for d in thirds]
    over_http, in_process = (len(documents) / sum(side) for side in zip(*turns, strict=True))
    return over_http, in_process


def private_gb(service: Service) -> float:
    """What the linker holds apart from mapped files."""
    memory = service.replica("Linker").memory_info()
    return (memory.rss - memory.shared) / 1e9


def measure(workshop: Workshop) -> Ratios:
    articles, sentences = (
        [document.model_dump(exclude_unset=True) for document in workshop.documents(*names)]
        for names in (NEWS, ("kore50", "oke2015"))
    )
    numbers = itertools.count()

    def newcomer() -> dict[str, str]:
        name = f"Skylark {next(numbers)}"
        return {"id": name, "name": name, "description": "A satellite"}

    with workshop.copy_of(workshop.knowledge_bases.open("wiki").store.path) as kb, Service(kb) as service:
        client = service.client

        link = partial(link_one, service)

        def register(count: int) -> None:
            client.post("/entities", json={"entities": [newcomer() for _ in range(count)]}).raise_for_status()

        register(1)
        for name, documents in (("articles", articles), ("sentences", sentences)):
            yield f"{name} a second from 16 clients, and in one process", *link_rates(service, kb, documents)
        yield "private GB of a replica, and the limit", private_gb(service), 1.5

        idle = p95(link, 2 * sentences)
        done = threading.Event()

        def write_steadily() -> None:
            writes = []
            while not done.wait(1 / _WRITES_A_SECOND):
                writes.append(pool.submit(register, 1))
            for write in writes:
                write.result()

        with ThreadPoolExecutor(_CLIENTS) as pool:
            writing = pool.submit(write_steadily)
            try:
                busy = p95(link, 2 * sentences)
            finally:
                done.set()
            writing.result()
        yield "link p95 in ms during 10 registrations a second, and idle", busy, idle

        one = rate(register, [1] * 200, 1)
        yield (
            "registrations a second from 16 clients, and from one",
            rate(register, [1] * 1600, _CLIENTS),
            one,
        )
        rate(register, [_IN_REQUEST] * (_FLOOD // _IN_REQUEST), _CLIENTS)
        yield "link p95 in ms right after 50,000 registrations, and idle", p95(link, 2 * sentences), idle
