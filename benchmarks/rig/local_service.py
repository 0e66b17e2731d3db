"""The service's routes and handlers in this process, where they start in a second."""

from collections.abc import Iterator
from contextlib import contextmanager

from kbexpand.service.access import Tokens
from kbexpand.service.in_process import InProcess
from kbexpand.service.listening import bound, listening
from kbexpand.service.metrics import Metrics
from kbexpand.service.routes import build_routes
from kbexpand.service.settings import Settings
from rig.serving import TOKEN


@contextmanager
def local_service(kb: object, **given: object) -> Iterator[str]:
    """Its address. Writes need `TOKEN`."""
    settings = Settings(**{"kb": str(kb), "open_reads": True} | given)
    backend = InProcess(settings, "Linker", "local")
    app = build_routes(settings, Tokens.from_environment(TOKEN), backend, backend, Metrics(""), loopback=True)
    listener = bound("127.0.0.1", 0)
    try:
        with listening(app, listener, seconds_to_finish=1):
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:  # Otherwise a late chore would complain, during another test, that its folder is gone.
        backend._handlers._store.upkeep.stop()
