"""Starting the service, on a private Ray or on the cluster in RAY_ADDRESS."""

import errno
import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kbexpand.errors import InputError
from kbexpand.model.storage import load_model
from kbexpand.pipelines.cluster import connected
from kbexpand.service.settings import TOKEN_VARIABLE, Limits, Settings
from kbexpand.store.store import Store

log = logging.getLogger(__name__)

_NAME = "kbexpand"
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_LOGGING = {"log_level": "WARNING", "enable_access_log": False}


def serve_forever(kb: Path, host: str, port: int, open_reads: bool, limits: Limits) -> None:
    """Serve until interrupted."""
    given = os.environ.get(TOKEN_VARIABLE, "").strip()
    token = given or secrets.token_urlsafe(24)
    with serving(kb, token, host, port, open_reads, limits) as url:
        if not given:
            print(f"{TOKEN_VARIABLE}={token}", flush=True)
        log.info("Serving %s at %s", kb, url)
        try:
            threading.Event().wait()
        except KeyboardInterrupt:
            log.info("Stopping")


@contextmanager
def serving(
    kb: Path, token: str, host: str, port: int, open_reads: bool = False, limits: Limits | None = None
) -> Iterator[str]:
    """The service's URL, while it runs. On a loopback address, reads need no token."""
    store = Store(kb)
    load_model(
        store.model_folder(store.snapshot().model_id)
    )  # Here a fault is a message, not a dead replica.
    settings = Settings(
        kb=store.path,
        open_reads=open_reads or host in _LOOPBACK,
        threads=min(8, os.cpu_count() or 1),
        **(limits or Limits()).model_dump(),
    )
    if not os.environ.get("RAY_ADDRESS"):
        _check_free(host, port)
    with connected():
        # Only now, since `cluster` sets Ray's variables before it is first imported.
        from ray import serve
        from ray.serve.context import _get_global_client

        from kbexpand.service.app import application

        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        # A running Serve keeps its own address, which may be public, and only warns.
        running = _get_global_client(raise_if_no_controller_running=False)
        if running and (address := (running.http_config.host, running.http_config.port)) != (host, port):
            raise InputError(
                f"this cluster's Ray Serve already listens on {address[0]}:{address[1]}. "
                "Give that --host and --port, or stop it with `serve shutdown`."
            )
        try:
            serve.start(http_options={"host": host, "port": port}, logging_config=_LOGGING)
            serve.run(application(settings, token), name=_NAME, logging_config=_LOGGING)
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
        finally:
            if running:
                serve.delete(_NAME)
            else:
                serve.shutdown()


def _check_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        flag = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}. Give another {flag}.") from None
