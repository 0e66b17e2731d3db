"""A light request beside a heavy one, and the service after its clients have left."""

import json
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import quantiles

from kbexpand import KnowledgeBase
from rig.processes import wait_until
from rig.serving import Service, is_ready
from trials.ledger import linked

_ENTITIES = 1000
_TURNS = 40
_LEAVING = 72
_PROSE = "".join(
    f"We saw Item {n % _ENTITIES} on the way home, and it was much as before. " for n in range(17_000)
)
_CANDIDATES = [f"e{n}" for n in range(_ENTITIES)]
_SPANS = [{"start": start, "end": start + 6} for start in range(0, 400, 8)]
_NEWCOMERS = [{"name": f"Newcomer {n}", "id": f"n{n}", "description": _PROSE[:300]} for n in range(1000)]
_HEAVY = {
    "50 mentions of 1,000 candidates": {
        "text": "Item 7, " * 50,
        "mentions": [span | {"candidates": _CANDIDATES} for span in _SPANS],
    },
    "1M characters": {"text": _PROSE[:1_000_000]},
    "a list of 27 names": {"text": "".join(f"Item {n}, " for n in range(27))},
    "a light request with 30 names": {"text": "".join(f"item {n} " for n in range(30))},
}


def run(folder: Path, base: Path) -> Iterator[dict]:
    kb = KnowledgeBase.create(folder / "kb", base)
    kb.register({"id": f"e{n}", "name": f"Item {n}"} for n in range(_ENTITIES))
    with Service(folder / "kb") as service:
        _times(service)
        for name, document in _HEAVY.items():
            yield {"beside": name, **_beside(service, "/link", {"documents": [document]})}
        yield {
            "beside": "registering 1,000 entities",
            **_beside(service, "/entities", {"entities": _NEWCOMERS}),
        }
        yield abandoned(service)


def _times(service: Service) -> list[float]:
    times = []
    for _ in range(_TURNS):
        began = time.perf_counter()
        assert linked(service.client, "Item 7")[0]
        times.append(1000 * (time.perf_counter() - began))
    return times


def _beside(service: Service, route: str, body: dict) -> dict:
    """The heavy request is sent again as soon as it is answered. Idle turns come before and after."""

    def repeat() -> None:
        while not done.is_set():
            service.client.post(route, json=body).raise_for_status()

    idle = _times(service)
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        heavy = pool.submit(repeat)
        try:
            time.sleep(0.5)
            busy = _times(service) + _times(service)
        finally:
            done.set()
        heavy.result()
    idle_p95, p95 = (quantiles(times, n=20)[-1] for times in (idle + _times(service), busy))
    assert p95 < 3 * idle_p95, (idle_p95, p95)
    return {"idle p95 ms": round(idle_p95), "p95 ms": round(p95), "ratio": round(p95 / idle_p95, 1)}


def abandoned(service: Service) -> dict:
    """Clients send ten documents of 20,000 characters each, and leave."""

    def is_at_work() -> bool:
        return linker.cpu_percent(1) > 5

    linker = service.replica("Linker")
    body = json.dumps({"documents": [{"text": _PROSE[:20_000]}] * 10})
    request = (
        f"POST /v1/link HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    with ExitStack() as clients:
        for _ in range(_LEAVING):
            clients.enter_context(socket.create_connection(("127.0.0.1", service.port))).sendall(request)
        wait_until(is_at_work)
        time.sleep(3)
        began = time.perf_counter()
        assert is_ready(service.client), "readiness waited behind the links"
        ready = time.perf_counter() - began
        spent = sum(linker.cpu_times()[:2])
    wait_until(lambda: not is_at_work())
    more = round(sum(linker.cpu_times()[:2]) - spent, 1)
    return {"clients that left": _LEAVING, "/readyz ms": round(1000 * ready), "CPU seconds after": more}
