"""Connecting to Ray: the cluster in RAY_ADDRESS, or a private one that stays on this machine."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kbexpand.pipelines.private_node import private_node
from kbexpand.records.errors import ClusterError

# isort: split
import ray
from ray.exceptions import AuthenticationError, RayError, RayTaskError

from kbexpand.pipelines.ray_token import token_error

log = logging.getLogger(__name__)


def is_cluster() -> bool:
    return bool(os.environ.get("RAY_ADDRESS"))


@contextmanager
def connected(cpus: int = 0) -> Iterator[None]:
    """Ray for the length of the block. A private node offers at least `cpus`, whatever its cores."""
    if ray.is_initialized():
        yield
        return
    on_terminate = signal.getsignal(signal.SIGTERM)
    with _joined() if is_cluster() else private_node(cpus):
        # Ray's own handler aborts a process that takes over three seconds to stop.
        if callable(on_terminate) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)
        _quieten()
        try:
            yield
        except RayTaskError:  # This is a fault in the work itself, which its traceback explains.
            raise
        except RayError as error:
            raise ClusterError.of("Ray lost one of its processes", error) from error


@contextmanager
def _joined() -> Iterator[None]:
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False)
    except AuthenticationError as error:
        raise token_error(os.environ["RAY_ADDRESS"], error) from None
    except ConnectionError as error:
        raise ClusterError(f"no Ray answers at {os.environ['RAY_ADDRESS']}. Check RAY_ADDRESS.") from error
    try:
        yield
    finally:
        ray.shutdown()


class Connection(ExitStack):
    """Ray from a job's first need of it until the end of the block."""

    def __init__(self, workers: int | None = None, gpus: float | None = None) -> None:
        super().__init__()
        self.workers, self.gpus = workers, gpus
        if gpus == 0:  # Small jobs run in this very process.
            from kbexpand.model.device import NO_GPU

            os.environ.update(NO_GPU)

    def use(self, small: bool = False) -> bool:
        """Connect, unless the work is done sooner than Ray starts and the user has not asked for workers."""
        if small and not (self.workers or self.gpus or is_cluster()):
            return False
        self.enter_context(connected(self.workers or 0))
        return True


def _quieten() -> None:
    # Whatever `log_to_driver` says, Ray prints on stdout, among our results, whenever an actor is stopped
    # in the middle of a call. Real failures reach the caller as exceptions.
    ray._private.worker._worker_logs_enabled = False
    # Until Ray 2.64, an actor pool's `max_restarts` has no other spelling.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def on_this_node() -> dict[str, str]:
    """A label selector."""
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
