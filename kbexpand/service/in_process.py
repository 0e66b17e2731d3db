"""A replica's work, with no Ray: the handlers, and the threads that run them."""

import asyncio
import threading
from typing import Any

from kbexpand.records.abandoning import unless
from kbexpand.records.importing import lasting_imports
from kbexpand.service.dispatcher import Backend
from kbexpand.service.metrics import ReplicaState
from kbexpand.service.replies import Reply
from kbexpand.service.settings import Settings
from kbexpand.service.threads import thread_pool

LIGHT_LINKER = "LightLinker"
"""The deployment that takes only light reads."""
AT_ONCE = 32
"""Requests that a replica takes at once. Each waits in a thread for the commit or batch that it shares."""
LIGHT_AT_ONCE = 16
"""Further light reads go to the linkers, which then scale as for any other load."""


class InProcess:
    """A `Backend` whose one replica is this process."""

    def __init__(self, settings: Settings, deployment: str, replica: str) -> None:
        from kbexpand.service.handlers import Handlers  # A cluster's gateway needs no torch.

        light = deployment == LIGHT_LINKER
        self._handlers = Handlers(settings, light)
        self._names = deployment, replica
        self._requests = 0
        self._threads = thread_pool(AT_ONCE, light)  # The default pool has only four more than the CPUs.

    async def __call__(self, action: str, *arguments: Any) -> Reply:
        """This call is cancelled when the client leaves or the gateway gives up."""

        def work() -> Reply:
            with unless(left.is_set):
                return self._handlers.handle(action, *arguments)

        self._requests += 1
        left = threading.Event()
        try:
            return await asyncio.wrap_future(self._threads.submit(work))
        finally:
            left.set()

    async def staleness(self) -> list[bool]:
        """Return, for each replica, whether its answers are stale."""
        return [self._handlers.fresh.is_stale]

    async def states(self) -> list[ReplicaState]:
        """Return each replica's figures for the metrics."""
        gauges = await asyncio.to_thread(self._handlers.fresh.gauges)
        return [(*self._names, gauges | {"replica_requests": self._requests})]

    def catch_up(self) -> None:
        """Begin to load the newest version, so that an idle replica keeps up."""
        self._threads.submit(self._handlers.fresh.snapshot)


class Overflowing:
    """A `Backend` that passes to `reserve` what comes while `light` has its fill of light reads."""

    def __init__(self, light: Backend, reserve: Backend) -> None:
        self._light = light
        self._reserve = reserve
        self._in_progress = 0

    async def __call__(self, action: str, *arguments: Any) -> Reply:
        """Pass a request on."""
        if self._in_progress >= LIGHT_AT_ONCE:
            return await self._reserve(action, *arguments)
        self._in_progress += 1
        try:
            return await self._light(action, *arguments)
        finally:
            self._in_progress -= 1

    async def staleness(self) -> list[bool]:
        """Return, for each replica, whether its answers are stale."""
        return await self._light.staleness()

    async def states(self) -> list[ReplicaState]:
        """Return each replica's figures for the metrics."""
        return await self._light.states()


class Switch:
    """A `Backend` that passes everything to `stand_in` until it is given its `target`."""

    def __init__(self, stand_in: Backend) -> None:
        self._stand_in = stand_in
        self.target: Backend | None = None

    async def __call__(self, action: str, *arguments: Any) -> Reply:
        """Pass a request on."""
        return await (self.target or self._stand_in)(action, *arguments)

    async def staleness(self) -> list[bool]:
        """Return, for each replica, whether its answers are stale."""
        return await (self.target or self._stand_in).staleness()

    async def states(self) -> list[ReplicaState]:
        """Return each replica's figures for the metrics."""
        return await self.target.states() if self.target else []


def load_libraries(threads: int) -> None:
    """Import what the handlers need, and give torch so many threads."""
    with lasting_imports():
        import torch

        import kbexpand.service.handlers  # noqa: F401
    torch.set_num_threads(threads)
