"""The Ray Serve application: a gateway in front of the deployments that link and that register.

They share nothing but the knowledge base. Each request starts from its newest version, so a replica sees
every write, whoever made it. Light reads have a deployment of their own: in one process with a heavy read,
each of their many small steps would wait for Python's global lock.
"""

import asyncio
import math
from dataclasses import dataclass
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve
from ray.exceptions import RayActorError
from ray.serve.config import BackpressureConfig
from ray.serve.context import _get_global_client
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from kbexpand.records.core import parse
from kbexpand.records.errors import InputError
from kbexpand.service.access import TOKEN_VARIABLE, Tokens, is_loopback
from kbexpand.service.in_process import AT_ONCE, LIGHT_AT_ONCE, LIGHT_LINKER, InProcess, load_libraries
from kbexpand.service.listening import AT_GATEWAY, SECONDS_TO_FINISH
from kbexpand.service.metrics import Metrics, ReplicaState
from kbexpand.service.replies import TOO_MANY, Reply, problem
from kbexpand.service.routes import build_routes
from kbexpand.service.settings import Settings
from kbexpand.service.threads import give_way

_WAITING = 64
"""Requests that may wait for a deployment. Further ones get 503."""
_COMMON = {
    # By default nothing reserves a CPU, so that a job can run beside the service on a laptop's Ray.
    "ray_actor_options": {"num_cpus": 0},
    "max_queued_requests": _WAITING,
    "backpressure_config": BackpressureConfig(retry_after_s=1),
    "graceful_shutdown_timeout_s": SECONDS_TO_FINISH,
}
_LIGHT = {"max_ongoing_requests": LIGHT_AT_ONCE // 2, "max_queued_requests": LIGHT_AT_ONCE // 2}
_SECONDS_FOR_STATES = 5


def build(args: dict[str, Any]) -> serve.Application:
    """Return the application of a Serve config file. `args` are the fields of `Settings`."""
    tokens = Tokens.from_environment()
    if not tokens.writers:
        raise InputError(f"{TOKEN_VARIABLE} is not set. Set it on the cluster's nodes to a long random text.")
    return application(parse(Settings, args, "the application's args"), tokens)


def application(settings: Settings, tokens: Tokens) -> serve.Application:
    """Return the gateway, with every deployment behind it."""
    linker, registrar = deployments(settings)
    # A sentence gains little from a second thread, which would wait for a core that a heavy request has.
    single = settings.model_copy(update={"threads": 1})
    light = serve.deployment(Replica, LIGHT_LINKER, **_COMMON | _LIGHT).bind(single)
    gateway = serve.deployment(Gateway, max_ongoing_requests=AT_GATEWAY, **_COMMON)
    return gateway.bind(settings, tokens, linker, registrar, light)


def deployments(settings: Settings) -> list[serve.Application]:
    """Return the linker and the registrar."""
    return [
        serve.deployment(Replica, name, max_ongoing_requests=AT_ONCE, **_COMMON).bind(settings)
        for name in ("Linker", "Registrar")
    ]


class Replica:
    """A process of any deployment but the gateway."""

    def __init__(self, settings: Settings) -> None:
        reserved = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
        load_libraries(settings.threads or max(1, math.floor(reserved)))
        context = serve.get_replica_context()
        self._replica = InProcess(settings, context.deployment, context.replica_tag)
        if context.deployment != LIGHT_LINKER:
            give_way()  # Only now, so that it starts as soon on a busy machine.

    async def handle(self, action: str, *arguments: Any) -> Reply:
        """Answer a request."""
        return await self._replica(action, *arguments)

    async def staleness(self) -> list[bool]:
        """Return, for each replica, whether its answers are stale."""
        return await self._replica.staleness()

    async def states(self) -> list[ReplicaState]:
        """Return each replica's figures for the metrics."""
        return await self._replica.states()

    async def check_health(self) -> None:
        """Serve calls this every ten seconds. A stale replica is healthy."""
        self._replica.catch_up()


@serve.ingress()
class Gateway:
    """The routes, which check each request and pass it on."""

    def __init__(
        self,
        settings: Settings,
        tokens: Tokens,
        linker: DeploymentHandle,
        registrar: DeploymentHandle,
        light: DeploymentHandle,
    ) -> None:
        reads = OnRay(linker, tries=2)
        writes = OnRay(registrar, tries=1)
        light_reads = OnRay(light, tries=1, reserve=reads)
        metrics = Metrics(serve.get_replica_context().replica_tag)
        on_loopback = is_loopback(_get_global_client().http_config.host or "")
        self._routes = build_routes(settings, tokens, reads, writes, metrics, on_loopback, light_reads)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._routes


@dataclass(frozen=True)
class OnRay:
    """A `Backend` on Ray Serve."""

    replicas: DeploymentHandle
    tries: int
    """A read may be sent again. A write that was stored would then undo any that came in between."""
    reserve: "OnRay | None" = None
    """It takes what these replicas cannot."""

    async def __call__(self, action: str, *arguments: Any) -> Reply:
        """Have one of the replicas answer a request."""
        refusal = "The replica stopped before it answered. Try again: repeating a write is safe."
        for _ in range(self.tries):
            call = self.replicas.handle.remote(action, *arguments)
            try:
                return await call
            except asyncio.CancelledError:
                call.cancel()
                raise
            except BackPressureError:
                refusal = TOO_MANY
                break
            except (RayActorError, DeploymentUnavailableError):
                continue
        return await self.reserve(action, *arguments) if self.reserve else problem(503, refusal)

    async def states(self) -> list[ReplicaState]:
        """Return each replica's figures for the metrics."""
        return await self._ask_each("states")

    async def staleness(self) -> list[bool]:
        """Return, for each replica, whether its answers are stale."""
        answers = await self._ask_each("staleness")
        return await self.reserve.staleness() if self.reserve and not answers else answers

    async def _ask_each(self, method: str) -> list[Any]:
        """A broadcast passes the requests that wait, but needs a free place among those in progress."""
        try:
            async with asyncio.timeout(2 * _SECONDS_FOR_STATES):
                asked = self.replicas.broadcast(method)
                answers = await asked.results_async(timeout_s=_SECONDS_FOR_STATES, return_exceptions=True)
        except (TimeoutError, DeploymentUnavailableError):
            return []
        return [item for answer in answers if not isinstance(answer, BaseException) for item in answer]
