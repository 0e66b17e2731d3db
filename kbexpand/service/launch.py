"""Starting the service, on a private Ray or on the cluster in RAY_ADDRESS."""

import logging
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from kbexpand.files.s3 import any_path
from kbexpand.pipelines.cluster import connected, is_cluster
from kbexpand.pipelines.private_node import PATIENCE
from kbexpand.records.errors import ClusterError, InputError
from kbexpand.service.access import TOKEN_VARIABLE, Tokens, is_loopback
from kbexpand.service.in_process import LIGHT_LINKER, InProcess, Overflowing, load_libraries
from kbexpand.service.listening import bound, listening
from kbexpand.service.metrics import Metrics
from kbexpand.service.routes import build_routes
from kbexpand.service.settings import Settings
from kbexpand.store.store import Store

log = logging.getLogger(__name__)

_NAME = "kbexpand"
_LOGGING = {"log_level": "WARNING", "enable_access_log": False}
_SECONDS_BETWEEN_LOOKS = 10


def serve_forever(settings: Settings, host: str, port: int) -> None:
    """Serve until interrupted."""
    token = "" if Tokens.from_environment().writers else secrets.token_urlsafe(24)
    log.info("Starting the service")
    with serving(settings, token, host, port) as url:
        if token:
            print(f"{TOKEN_VARIABLE}={token}", flush=True)
        log.info("Serving %s at %s. Open that address in a browser, or stop with Ctrl-C.", settings.kb, url)
        try:
            threading.Event().wait()
        except KeyboardInterrupt:
            log.info("Stopping")


@contextmanager
def serving(settings: Settings, token: str, host: str, port: int) -> Iterator[str]:
    """The service's URL, while it runs.

    On a loopback address reads need no token, unless read tokens or a proxy's name show that others call it.
    """
    store = Store(any_path(settings.kb))
    here = {"kb": str(store.path), "threads": min(8, os.cpu_count() or 1)}
    tokens = Tokens.from_environment(token)
    is_private = is_loopback(host) and not tokens.readers and not settings.allowed_hosts
    settings = settings.model_copy(update=here | {"open_reads": settings.open_reads or is_private})
    with (_on_cluster if is_cluster() else _on_this_machine)(settings, tokens, host, port):
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"


@contextmanager
def _on_this_machine(settings: Settings, tokens: Tokens, host: str, port: int) -> Iterator[None]:
    """This process is the gateway and the light linker, and Ray Serve runs the linker and the registrar.

    That saves three processes, and two calls between processes that take longer than linking a sentence.
    """
    bound(host, port).close()
    load_libraries(threads=1)
    light = InProcess(settings, LIGHT_LINKER, _NAME)  # Here a faulty model is a message, not a dead replica.
    with connected(), ExitStack() as stack:
        serve = _ray_serve()
        from kbexpand.service.app import OnRay, deployments

        stack.callback(serve.shutdown)
        try:
            with _starting():
                serve.start(proxy_location="Disabled", logging_config=_LOGGING)
                named = zip(deployments(settings), (_NAME, f"{_NAME}-writes"), strict=True)
                reads, writes = serve.run_many([serve.RunTarget(*pair, None, _LOGGING) for pair in named])
        except KeyboardInterrupt:
            stack.pop_all()  # No request is under way, and Serve may wait 30 s for a starting replica.
            raise
        linker, registrar = OnRay(reads, tries=2), OnRay(writes, tries=1)
        routes = build_routes(
            settings, tokens, linker, registrar, Metrics(_NAME), is_loopback(host), Overflowing(light, linker)
        )
        stack.enter_context(_keeping_up(light))
        stack.enter_context(listening(routes, bound(host, port)))
        yield


@contextmanager
def _keeping_up(replica: InProcess) -> Iterator[None]:
    def repeat() -> None:
        while not stopped.wait(_SECONDS_BETWEEN_LOOKS):
            replica.catch_up()

    stopped = threading.Event()
    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


@contextmanager
def _on_cluster(settings: Settings, tokens: Tokens, host: str, port: int) -> Iterator[None]:
    from kbexpand.model.storage import load_model  # `load_libraries` imports torch faster on one machine.

    store = Store(any_path(settings.kb))
    load_model(store.model_folder(store.last.model_id))  # Here a fault is a message, not a dead replica.
    with connected(), ExitStack() as stack:
        serve = _ray_serve()
        from kbexpand.service.app import application

        # A running Serve keeps its own address, which may be public, and only warns.
        running = serve.context._get_global_client(raise_if_no_controller_running=False)
        if running and (address := (running.http_config.host, running.http_config.port)) != (host, port):
            raise InputError(
                f"this cluster's Ray Serve already listens on {address[0]}:{address[1]}. "
                "Give that --host and --port, or stop it with `serve shutdown`."
            )
        serve._private.api.HTTP_PROXY_TIMEOUT = PATIENCE  # It has no setting.
        stack.callback(partial(serve.delete, _NAME) if running else serve.shutdown)
        with _starting():
            serve.start(http_options={"host": host, "port": port}, logging_config=_LOGGING)
            serve.run(application(settings, tokens), name=_NAME, logging_config=_LOGGING)
        yield


def _ray_serve() -> Any:
    """Not on import, since `cluster` sets Ray's variables before Ray is first imported."""
    from ray import serve

    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    return serve


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, TimeoutError) as error:
        raise ClusterError.of("the service did not start", error) from error
