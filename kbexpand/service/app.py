"""The Ray Serve application: a gateway in front of the deployments that link and that register.

They share nothing but the knowledge base's folder. Each request starts from its newest version, so a
replica sees every write, whoever made it.
"""

import asyncio
import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve
from ray.serve.exceptions import BackPressureError
from ray.serve.handle import DeploymentHandle

from kbexpand.errors import InputError
from kbexpand.records import parse
from kbexpand.service.replies import Reply, problem
from kbexpand.service.routes import Backend, build_routes
from kbexpand.service.settings import TOKEN_VARIABLE, Settings, token_digest

# By default nothing reserves a CPU, so that a job can run beside the service on a laptop's Ray.
_UNRESERVED = {"num_cpus": 0}
_WAITING = 64
"""Requests that may wait for a deployment. Further ones get 503."""
_GROUPED = 32
"""Requests that a replica takes at once. Each waits in a thread for the commit or batch that it shares."""


def build(args: dict[str, Any]) -> serve.Application:
    """The entry point of Serve config files. `args` are the fields of `Settings`."""
    if not (token := os.environ.get(TOKEN_VARIABLE, "").strip()):
        raise InputError(f"{TOKEN_VARIABLE} is not set. Set it on the cluster's nodes to a long random text.")
    return application(parse(Settings, args, "the application's args"), token)


def application(settings: Settings, token: str) -> serve.Application:
    linker = _deployment("Linker").bind(settings)
    registrar = _deployment("Registrar").bind(settings)
    gateway = serve.deployment(Gateway, ray_actor_options=_UNRESERVED, max_ongoing_requests=4 * _WAITING)
    return gateway.bind(settings, token_digest(os.fsencode(token)), linker, registrar)


def _deployment(name: str) -> Any:
    queues = {"max_ongoing_requests": _GROUPED, "max_queued_requests": _WAITING}
    return serve.deployment(Replica, name, ray_actor_options=_UNRESERVED, **queues)


class Replica:
    def __init__(self, settings: Settings) -> None:
        import torch  # The gateway imports this module too, and needs no torch.

        from kbexpand.service.handlers import Handlers

        reserved = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
        torch.set_num_threads(settings.threads or max(1, math.floor(reserved)))
        self._handlers = Handlers(settings)
        self._threads = ThreadPoolExecutor(_GROUPED)  # Serve's own pool has only four more than its CPUs.

    async def handle(self, action: str, *arguments: Any) -> Reply:
        return await asyncio.wrap_future(self._threads.submit(self._handlers.handle, action, *arguments))


@serve.ingress()
class Gateway:
    def __init__(
        self, settings: Settings, digest: bytes, linker: DeploymentHandle, registrar: DeploymentHandle
    ) -> None:
        self._routes = build_routes(settings, digest, _backend(linker), _backend(registrar))

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._routes


def _backend(deployment: DeploymentHandle) -> Backend:
    async def call(*arguments: Any) -> Reply:
        try:
            return await deployment.handle.remote(*arguments)
        except BackPressureError:
            return problem(503, "Too many requests are waiting. Try again shortly.")

    return call
