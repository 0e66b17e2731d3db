"""The service's figures, in Prometheus's text format."""

import time
from collections.abc import Iterable, Mapping

from prometheus_client import CollectorRegistry, Gauge, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
GAUGES = {
    "entities": "Entities in the version that a replica holds",
    "kb_version": "The version that a replica holds",
    "tail_rows": "Rows that a replica has indexed in memory",
    "lag_versions": "Commits that a replica has yet to load",
    "lag_seconds": "Seconds since a replica last caught up",
    "replica_requests": "Requests that a replica has taken since it started",
    "stale": "1 while a replica cannot check for newer writes",
}
_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600)

ReplicaState = tuple[str, str, Mapping[str, float]]
"""Its deployment, its id, and its gauges."""


class Metrics:
    """The times of one gateway's requests."""

    def __init__(self, gateway: str) -> None:
        self._gateway = gateway
        self._registry = CollectorRegistry()
        self._latency = Histogram(
            "kbexpand_request_seconds",
            "Time to answer a request, with its wait",
            ("gateway", "route", "status"),
            registry=self._registry,
            buckets=_BUCKETS,
        )

    def timing(self, app: ASGIApp) -> ASGIApp:
        """Return the application with a middleware that times each request."""

        async def timed(scope: Scope, receive: Receive, send: Send) -> None:
            async def sending(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = getattr(scope.get("route"), "name", "none")  # Never a caller's own text.
                    series = self._latency.labels(self._gateway, route, message["status"])
                    series.observe(time.perf_counter() - began)
                await send(message)

            began = time.perf_counter()
            await app(scope, receive, sending)

        return timed

    def text(self, replicas: Iterable[ReplicaState]) -> bytes:
        """Return those times, and the gauges of these replicas."""
        now = CollectorRegistry()
        labels = ("deployment", "replica")
        gauges = {
            name: Gauge(f"kbexpand_{name}", about, labels, registry=now) for name, about in GAUGES.items()
        }
        for deployment, replica, values in replicas:
            for name, value in values.items():
                gauges[name].labels(deployment, replica).set(value)
        return generate_latest(self._registry) + generate_latest(now)
