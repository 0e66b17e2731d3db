"""The HTTP server of a service on one machine, in front of deployments that never answer a link."""

import asyncio
import socket
from contextlib import ExitStack

import httpx

from kbexpand.service import in_process, listening
from kbexpand.service.metrics import Metrics
from kbexpand.service.routes import build_routes
from kbexpand.service.settings import Settings
from rig.processes import wait_until

BODY = b'{"documents": [{"text": "A sentence."}]}'
REQUEST = b"POST /v1/link HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)


class Hanging:
    held = 0

    async def __call__(self, *arguments):
        self.held += 1
        try:
            await asyncio.Event().wait()
        finally:
            self.held -= 1


def test_requests_overflow_are_bounded_and_go_with_their_clients(monkeypatch, caplog):
    monkeypatch.setattr(in_process, "LIGHT_AT_ONCE", 2)
    monkeypatch.setattr(listening, "AT_GATEWAY", 5)
    light, linker, listener = Hanging(), Hanging(), listening.bound("127.0.0.1", 0)
    reads, address = in_process.Overflowing(light, linker), listener.getsockname()
    routes = build_routes(Settings(kb="", open_reads=True), None, linker, None, Metrics(""), True, reads)
    with (
        listening.listening(routes, listener, seconds_to_finish=1),
        httpx.Client(base_url="http://{}:{}".format(*address), trust_env=False) as client,
    ):
        for _ in range(2):
            with ExitStack() as clients:
                for _ in range(5):
                    clients.enter_context(socket.create_connection(address)).sendall(REQUEST)
                wait_until(lambda: light.held + linker.held == 5)
                assert (light.held, linker.held) == (2, 3)
                refused = client.post("/v1/link", content=BODY)
                assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            wait_until(lambda: light.held + linker.held == 0)
            assert client.get("/healthz").is_success
    assert not caplog.records
