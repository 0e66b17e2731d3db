"""The routes' guards, in front of a deployment that only records what reaches it."""

import asyncio
from contextlib import nullcontext

import pytest
from fastapi.testclient import TestClient

from kbexpand.service import launch
from kbexpand.service.access import Tokens
from kbexpand.service.metrics import Metrics
from kbexpand.service.replies import Reply
from kbexpand.service.routes import build_routes
from kbexpand.service.settings import Settings


class Recorder(list):
    hangs = False

    async def __call__(self, action, *arguments):
        self.append(action)
        await asyncio.sleep(100 * self.hangs)
        return Reply(200, b"{}")

    async def states(self):
        return []

    async def staleness(self):
        return [False]


@pytest.fixture
def gateway(monkeypatch):
    monkeypatch.setenv("KBEXPAND_TOKEN", "with, comma")
    monkeypatch.setenv("KBEXPAND_WRITE_TOKENS", "old, new,")
    monkeypatch.setenv("KBEXPAND_READ_TOKENS", "reader")

    def make(loopback=False, **settings):
        backend, tokens = Recorder(), Tokens.from_environment()
        app = build_routes(Settings(kb="", **settings), tokens, backend, backend, Metrics("g"), loopback)
        return TestClient(app, "http://localhost"), backend

    return make


def test_every_route_needs_a_token_and_every_write_one_that_can_write(gateway):
    client, backend = gateway()
    routes = [(m, path) for path, ms in client.get("/openapi.json").json()["paths"].items() for m in ms]
    for method, path in [*routes, ("get", "/metrics")]:
        writes = (method != "get" and path != "/v1/link") or path == "/v1/labels"  # They hold private text.
        expected = {"": 401, "comma": 401, "ol": 401, "reader": 403 if writes else 200}
        for token, status in (expected | dict.fromkeys(("old", "new", "with, comma"), 200)).items():
            backend.clear()
            answer = client.request(
                method, f"{path}?q=a&since=0", headers={"Authorization": f"Bearer {token}"}
            )
            assert (answer.status_code, status == 200 or not backend) == (status, True), (method, path, token)
    assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


@pytest.mark.parametrize(
    ("host", "status"),
    [("LocalHost:80", 200), ("[::1]:80", 200), ("127.0.0.2", 200), ("Proxy.example:443", 200)]
    + [(name, 421) for name in ("evil.example", "127.0.0.1.evil.example", "localhost.evil.example:80")],
)
def test_a_loopback_service_refuses_a_foreign_host(gateway, host, status):
    for loopback in (True, False):
        client, _ = gateway(loopback, open_reads=True, allowed_hosts=["proxy.example"])
        assert client.get("/v1/kb", headers={"Host": host}).status_code == (status if loopback else 200)


@pytest.mark.parametrize(
    ("readers", "settings", "status"),
    [
        ("", {}, 200),
        ("reader", {}, 401),
        ("", {"allowed_hosts": ["proxy.example"]}, 401),
        ("", {"allowed_hosts": ["proxy.example"], "open_reads": True}, 200),
    ],
)
def test_read_tokens_or_a_proxy_close_the_reads_on_loopback(
    empty_kb, tmp_path, monkeypatch, readers, settings, status
):
    def start(settings, tokens, *_):
        routes = build_routes(settings, tokens, Recorder(), None, Metrics("g"), True)
        clients.append(TestClient(routes, "http://localhost"))
        return nullcontext()

    clients = []
    monkeypatch.setenv("KBEXPAND_READ_TOKENS", readers)
    monkeypatch.setattr(launch, "_on_this_machine", start)
    with launch.serving(Settings(kb=str(tmp_path / "kb"), **settings), "writer", "127.0.0.1", 0):
        assert clients[0].get("/v1/kb").status_code == status
        assert clients[0].get("/v1/kb", headers={"Authorization": "Bearer writer"}).status_code == 200


def test_only_a_read_that_costs_little_goes_to_the_light_linkers():
    linker, light = Recorder(), Recorder()
    app = build_routes(Settings(kb="", open_reads=True), None, linker, None, Metrics("g"), False, light)
    client, mention = TestClient(app), {"start": 0, "end": 1}
    for documents, expected in (
        ([{"text": "Hubble photographs distant galaxies. " * 5}], light),
        ([{"text": "A sentence.", "mentions": [mention, mention | {"candidates": ["a"] * 100}]}], light),
        ([{"text": "Hubble photographs distant galaxies. " * 10}], linker),
        ([{"text": "Jane Mary Smith of New York City met John Paul Jones of Los Angeles."}], light),
        ([{"text": "Oslo, Rome, Paris, Lima, Bern, Kyiv, Riga, Baku, Doha"}], linker),
        ([{"text": "A sentence.", "mentions": [mention] * 10}], linker),
        ([{"text": "A sentence.", "mentions": [mention | {"candidates": ["a"] * 1000}]}], linker),
        ([{"text": ""}] * 100, linker),
        ("no list", linker),
    ):
        client.post("/v1/link", json={"documents": documents})
        assert (expected.pop(), linker + light) == ("link", []), documents


def test_a_write_without_an_answer_times_out_and_says_what_to_do(gateway):
    client, backend = gateway(timeout_seconds=1)
    backend.hangs = True
    answer = client.delete("/v1/entities/x", headers={"Authorization": "Bearer old"})
    assert (answer.status_code, "may yet be stored" in answer.json()["detail"]) == (504, True)
