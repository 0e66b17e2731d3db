"""Starting the service, on a private Ray or on the cluster in RAY_ADDRESS."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import joblib

from kbexpand.files.s3 import any_path
from kbexpand.pipelines.cluster import PATIENCE, connected, is_cluster
from kbexpand.records.errors import ClusterError, InputError
from kbexpand.service.access import TOKEN_VARIABLE, Tokens, is_loopback
from kbexpand.service.in_process import LIGHT_LINKER, InProcess, Overflowing, Switch, load_libraries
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
    announced = threading.Event()

    def announce(url: str) -> None:
        announced.set()
        if token:
            print(f"{TOKEN_VARIABLE}={token}", flush=True)
        log.info("Serving %s at %s. Open that address in a browser, or stop with Ctrl-C.", settings.kb, url)

    log.info("Starting the service")
    with ExitStack() as stack:
        try:
            stack.enter_context(serving(settings, token, host, port, announce))
            threading.Event().wait()
        except KeyboardInterrupt:
            if not announced.is_set():
                raise
            log.info("Stopping")


@contextmanager
def serving(
    settings: Settings, token: str, host: str, port: int, announce: Callable[[str], None] = lambda url: None
) -> Iterator[str]:
    """Give the service's URL once all its replicas run. `announce` gets it sooner: as soon as it answers.

    On a loopback address reads need no token, unless read tokens or a proxy's name show that others call it.
    """
    store = Store(any_path(settings.kb))
    here = {"kb": str(store.path), "threads": min(8, joblib.cpu_count())}
    tokens = Tokens.from_environment(token)
    is_private = is_loopback(host) and not tokens.readers and not settings.allowed_hosts
    settings = settings.model_copy(update=here | {"open_reads": settings.open_reads or is_private})
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    start = _on_cluster if is_cluster() else _on_this_machine
    with start(settings, tokens, host, port, partial(announce, url)):
        yield url


@contextmanager
def _on_this_machine(
    settings: Settings, tokens: Tokens, host: str, port: int, announce: Callable[[], None]
) -> Iterator[None]:
    """This process is the gateway and the light linker, and Ray Serve runs the linker and the registrar.

    That saves three processes, and two calls between processes that take longer than linking a sentence.
    Until Ray Serve has started, this process answers every request.
    """
    bound(host, port).close()
    load_libraries(threads=1)
    light = InProcess(settings, LIGHT_LINKER, _NAME)  # Here a faulty model is a message, not a dead replica.
    linker = Switch(light)
    registrar = Switch(light)
    routes = build_routes(
        settings, tokens, linker, registrar, Metrics(_NAME), is_loopback(host), Overflowing(light, linker)
    )
    # Ray is started last and stopped last, so that the requests in progress are answered.
    with ExitStack() as on_ray, _keeping_up(light), listening(routes, bound(host, port)):
        announce()
        on_ray.enter_context(connected(for_datasets=False))
        serve = _ray_serve()
        from kbexpand.service.app import OnRay, deployments

        with _starting():
            serve.start(proxy_location="Disabled", logging_config=_LOGGING)
            named = zip(deployments(settings), (_NAME, f"{_NAME}-writes"), strict=True)
            reads, writes = serve.run_many([serve.RunTarget(*pair, None, _LOGGING) for pair in named])
        on_ray.callback(serve.shutdown)  # Only now, since it may wait 30 s for a replica that is starting.
        linker.target = OnRay(reads, tries=2)
        registrar.target = OnRay(writes, tries=1)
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
def _on_cluster(
    settings: Settings, tokens: Tokens, host: str, port: int, announce: Callable[[], None]
) -> Iterator[None]:
    from kbexpand.model.storage import load_model  # `load_libraries` imports torch faster on one machine.

    store = Store(any_path(settings.kb))
    load_model(store.model_folder(store.last.model_id))  # Here a fault is a message, not a dead replica.
    with connected(for_datasets=False), ExitStack() as stack:
        serve = _ray_serve()
        from kbexpand.service.app import application

        # A running Serve keeps its own address, which may be public, and only warns.
        running = serve.context._get_global_client(raise_if_no_controller_running=False)
        address = (running.http_config.host, running.http_config.port) if running else (host, port)
        if address != (host, port):
            raise InputError(
                f"this cluster's Ray Serve already listens on {address[0]}:{address[1]}. "
                "Give that --host and --port, or stop it with `serve shutdown`."
            )
        serve._private.api.HTTP_PROXY_TIMEOUT = PATIENCE  # It has no setting.
        stack.callback(partial(serve.delete, _NAME) if running else serve.shutdown)
        with _starting():
            serve.start(http_options={"host": host, "port": port}, logging_config=_LOGGING)
            serve.run(application(settings, tokens), name=_NAME, logging_config=_LOGGING)
        announce()
        yield


def _ray_serve() -> Any:
    """Not on import, since the service answers before Ray has started."""
    from ray import serve

    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    return serve


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, TimeoutError) as error:
        raise ClusterError.of("the service did not start", error) from error
