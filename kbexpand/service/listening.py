"""An HTTP server in a thread of this process, which treats clients as Ray Serve's proxy does."""

import asyncio
import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kbexpand.records.errors import InputError
from kbexpand.service.dispatcher import respond
from kbexpand.service.replies import TOO_MANY, problem

AT_GATEWAY = 512
"""Requests that a gateway holds at once, each with its body. Further ones get 503."""
SECONDS_TO_FINISH = 600
"""What is stopped first answers the requests that it has taken."""
_SECONDS_IDLE = 90
"""A client's connection is kept so long between its requests."""


def bound(host: str, port: int) -> socket.socket:
    """Return a socket that listens there, or raise an InputError that names the flag to change."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        flag = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}. Give another {flag}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a body waits 40 ms after its headers.
    return listener


@contextmanager
def listening(
    app: ASGIApp, listener: socket.socket, seconds_to_finish: int = SECONDS_TO_FINISH
) -> Iterator[None]:
    """Serve the application on this socket for the length of the block."""
    config = uvicorn.Config(
        _Attentive(app),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=_SECONDS_IDLE,
        timeout_graceful_shutdown=seconds_to_finish,
    )
    server = uvicorn.Server(config)
    with listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


class _Attentive:
    """It bounds the requests in progress, and cancels one whose client has left. uvicorn does neither."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._in_progress = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def pass_on() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                await body.put(message)
            answering.cancel()

        if self._in_progress >= AT_GATEWAY:
            await respond(problem(503, TOO_MANY))(scope, receive, send)
            return
        body = asyncio.Queue[Message](1)
        answering = asyncio.ensure_future(self._app(scope, body.get, send))
        watching = asyncio.ensure_future(pass_on())
        self._in_progress += 1
        try:
            await answering
        except asyncio.CancelledError:
            if not watching.done():  # The server itself is stopping.
                raise
        finally:
            self._in_progress -= 1
            watching.cancel()
