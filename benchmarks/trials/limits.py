"""Input past each default limit, while the service's processes may grow by little; and input at the limit."""

import json
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from kbexpand import KnowledgeBase
from kbexpand.service.settings import Limits
from rig.processes import descendants
from rig.serving import Service
from trials.ledger import ENTITIES, linked

_ROOM = 300_000_000
"""Bytes of data segment that each may add."""


def run(folder: Path, base: Path) -> Iterator[dict]:
    kb = KnowledgeBase.create(folder / "kb", base)
    kb.register(
        {"id": f"e{n}", "name": f"Item {n // 2}", "description": f"Kind {n}"} for n in range(ENTITIES)
    )
    with Service(folder / "kb") as service:
        yield from _at_the_limit(service)
        yield _overload(service)
        for process in (psutil.Process(service.process.pid), *descendants(service.process, "ray::Serve")):
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + _ROOM, psutil.RLIM_INFINITY))
        yield from _past_the_limits(service)
        assert linked(service.client, "Item 7")[0] in ("e14", "e15")


def _timed(service: Service, route: str, body: bytes) -> tuple[int, float]:
    began = time.perf_counter()
    return service.client.request(*route.split(), content=body).status_code, time.perf_counter() - began


def _at_the_limit(service: Service) -> Iterator[dict]:
    prose = "".join(
        f"We saw Item {n % 1000} on the way home, and it was much as before. " for n in range(20_000)
    )
    for shape, text in {
        "prose": prose,
        "one name": "Item 7, " * 125_000,
        "no spaces": "東京a1" * 250_000,
    }.items():
        short, long = (json.dumps({"documents": [{"text": text[:size]}]}).encode() for size in (10**5, 10**6))
        # After one to warm up, ten short ones stand around the long one, so both sides meet the same noise.
        timed = [_timed(service, "POST /link", body) for body in [*[short] * 6, long, *[short] * 5]]
        assert {status for status, _ in timed} == {200}
        whole = (seconds := [seconds for _, seconds in timed[1:]]).pop(5)
        ratio = whole / (sum(seconds) / len(seconds))
        yield {"1M characters of": shape, "seconds": round(whole, 1), "over a tenth": round(ratio, 1)}


def _overload(service: Service) -> dict:
    request = {"documents": [{"text": "We saw Item 7 on the way. " * 100}]}
    with ThreadPoolExecutor(300) as pool:
        answers = list(pool.map(lambda _: service.client.post("/link", json=request), range(600)))
    assert {(a.status_code, a.headers.get("retry-after")) for a in answers} == {(200, None), (503, "1")}
    return {"300 clients": dict(Counter(answer.status_code for answer in answers))}


def _past_the_limits(service: Service) -> Iterator[dict]:
    full = Limits().max_request_bytes - 100
    cases = {
        "10 MB of empty documents": (
            "POST /link",
            b'{"documents":[%s{}]}' % (b'{"text":""},' * (full // 12)),
        ),
        "10 MB of empty entities": ("POST /entities", b'{"entities":[%s{}]}' % (b"{}," * (full // 3))),
        "a document of 10M characters": ("POST /link", b'{"documents":[{"text":"%s"}]}' % (b"a" * full)),
        "10 MB of nesting": ("PUT /entities/x", b'{"attributes":' + b"[" * full),
        "top_k of 101": ("POST /link", b'{"documents":[],"top_k":101}'),
        "a query of 1,001 characters": (f"GET /search?q={'a' * 1001}", b""),
        "a page of 1,001 changes": ("GET /changes?since=0&limit=1001", b""),
    }
    outcomes = {name: _timed(service, *case) for name, case in cases.items()}
    outcomes["a body of 100 GB, declared"] = _flood(
        service.port, b"Content-Length: 100000000000", bytes(2**20)
    )
    chunk = b"100000\r\n" + bytes(2**20) + b"\r\n"
    outcomes["an endless chunked body"] = _flood(service.port, b"Transfer-Encoding: chunked", chunk)
    for name, (status, seconds) in outcomes.items():
        assert 400 <= status < 500, (name, status)
        yield {"input": name, "status": status, "seconds": round(seconds, 2)}


def _flood(port: int, header: bytes, piece: bytes) -> tuple[int, float]:
    """The sender goes on for two seconds after its answer."""

    def send() -> None:
        with suppress(OSError):
            while True:
                connection.sendall(piece)

    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        began = time.perf_counter()
        connection.sendall(b"POST /v1/link HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n" % header)
        threading.Thread(target=send, daemon=True).start()
        outcome = int(connection.recv(100).split()[1]), time.perf_counter() - began
        time.sleep(2)
    return outcome
