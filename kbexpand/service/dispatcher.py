"""Passing a request to the deployment that answers it, once its caller and its size are checked."""

import asyncio
from dataclasses import dataclass
from typing import Any, Protocol

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from kbexpand.service.access import Tokens, check_host
from kbexpand.service.metrics import ReplicaState
from kbexpand.service.replies import Refusal, Reply, problem
from kbexpand.service.settings import Settings


class Backend(Protocol):
    """The replicas of a deployment."""

    async def __call__(self, action: str, *arguments: Any) -> Reply:
        """Return what `Handlers.handle` does on one of them."""

    async def states(self) -> list[ReplicaState]:
        """Return the gauges of each one that is ready."""

    async def staleness(self) -> list[bool]:
        """Return, for each one that is ready, whether it is stale."""


@dataclass(frozen=True, eq=False)
class Dispatcher:
    """What every route uses to check its caller, read its body and get its answer."""

    settings: Settings
    tokens: Tokens
    linker: Backend
    registrar: Backend
    light: Backend
    """It takes only reads that cost little, so that none waits for a heavy one."""
    loopback: bool

    async def may_call(self, request: Request) -> None:
        """Refuse a foreign Host header on loopback."""
        if self.loopback:
            check_host(request.headers.get("host", "localhost"), self.settings.allowed_hosts)

    async def may_read(self, request: Request) -> None:
        """Refuse a caller who has no token, unless reads are open."""
        if not self.settings.open_reads:
            self.tokens.check(request.headers.get("authorization", ""), writing=False)

    async def may_write(self, request: Request) -> None:
        """Refuse a caller who has no token that can write."""
        self.tokens.check(request.headers.get("authorization", ""), writing=True)

    def can_write(self, request: Request) -> bool:
        """Return whether the request has a token that `may_write` accepts."""
        try:
            self.tokens.check(request.headers.get("authorization", ""), writing=True)
        except Refusal:
            return False
        return True

    async def body(self, request: Request) -> bytes:
        """Return the body, held to a limit that Ray Serve lacks. A chunked one is counted as it comes."""
        limit = self.settings.max_request_bytes
        seconds = self.settings.timeout_seconds
        too_large = Refusal(
            413, f"The body is over {limit:,} bytes. Send less, or raise --max-request-bytes."
        )
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        content = bytearray()
        try:
            async with asyncio.timeout(seconds):
                async for chunk in request.stream():
                    content += chunk
                    if len(content) > limit:
                        raise too_large
        except (TimeoutError, ClientDisconnect):
            raise Refusal(408, f"The body did not arrive in {seconds:,} s. Send it again.") from None
        return bytes(content)

    async def read(self, *arguments: Any, light: bool = False) -> Response:
        """Return a linker's answer to this action and its arguments."""
        return await self._ask(self.light if light else self.linker, "", *arguments)

    async def write(self, *arguments: Any) -> Response:
        """Return a registrar's answer to this action and its arguments."""
        advice = " The write may yet be stored, and repeating it is safe."
        return await self._ask(self.registrar, advice, *arguments)

    async def _ask(self, backend: Backend, advice: str, *arguments: Any) -> Response:
        seconds = self.settings.seconds_for(
            sum(len(given) for given in arguments if isinstance(given, bytes))
        )
        late = f"There was no answer in {seconds:,} s. Send less, or raise --timeout-seconds.{advice}"
        try:
            return respond(await asyncio.wait_for(backend(*arguments), seconds))
        except TimeoutError:
            return respond(problem(504, late))


def respond(reply: Reply) -> Response:
    """Return a reply as HTTP, with the headers that its status calls for."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(reply.status, {})
    return Response(reply.body, reply.status, headers | dict(reply.headers), reply.media_type)
