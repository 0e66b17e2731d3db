"""Connecting to Ray: the cluster in RAY_ADDRESS, or a private one that stays on this machine.

Import this before Ray, which reads its variables on import. Ray itself is imported only once it is needed,
since that alone takes longer than a small job.
"""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kbexpand.records.errors import ClusterError, InputError

LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
"""These keep a private node on loopback. A cluster needs its real addresses."""
PATIENCE = 600
"""Seconds for each of Ray's processes to start or to answer. Ray's own defaults suit an idle machine."""
_SETTINGS = {
    "RAY_worker_niceness": 0,  # At Ray's 15, a worker gets a thirtieth of the time of any busy program.
    # Most of our workers have variables of their own, so none that Ray starts beforehand can become one.
    "RAY_enable_worker_prestart": 0,
    "RAY_prestart_worker_first_driver": 0,
    "RAY_agent_register_timeout_ms": 1000 * PATIENCE,
    "RAY_health_check_timeout_ms": 1000 * PATIENCE,
    "RAY_gcs_server_port_wait_time_s": PATIENCE,
    "RAY_worker_register_timeout_seconds": PATIENCE,
    "RAY_SERVE_QUEUE_LENGTH_RESPONSE_DEADLINE_S": 30,
    "RAY_SERVE_MAX_QUEUE_LENGTH_RESPONSE_DEADLINE_S": 30,
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": PATIENCE,
}
# A cluster's workers have no RAY_ADDRESS, and must not be put on loopback. A private node's inherit these.
if not (os.environ.get("RAY_ADDRESS") or os.environ.get("RAY_RAYLET_PID")):
    os.environ.update(
        {name: os.environ.get(name, str(value)) for name, value in _SETTINGS.items()} | LOOPBACK
    )


def is_cluster() -> bool:
    """Return whether the user has named a cluster."""
    return bool(os.environ.get("RAY_ADDRESS"))


@contextmanager
def connected(cpus: int = 0, for_datasets: bool = True) -> Iterator[None]:
    """Give Ray for the length of the block. A private node offers at least `cpus`, whatever its cores."""
    import ray
    from ray.exceptions import RayError, RayTaskError

    from kbexpand.pipelines.private_node import private_node

    if ray.is_initialized():
        yield
        return
    on_terminate = signal.getsignal(signal.SIGTERM)
    with _joined() if is_cluster() else private_node(cpus):
        # Ray's handler aborts a process that takes over three seconds to stop.
        if callable(on_terminate) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)
        # Whatever `log_to_driver` says, Ray prints on stdout, among our results, whenever an actor is stopped
        # in the middle of a call. Real failures reach the caller as exceptions.
        ray._private.worker._worker_logs_enabled = False
        if for_datasets:
            _set_up_ray_data()
        try:
            yield
        except RayTaskError:  # This is a fault in the work itself, which its traceback explains.
            raise
        except RayError as error:
            raise ClusterError.of("Ray lost one of its processes", error) from error


@contextmanager
def _joined() -> Iterator[None]:
    import ray
    from ray.exceptions import AuthenticationError

    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False)
    except AuthenticationError as error:
        raise token_error(os.environ["RAY_ADDRESS"], error.message) from None
    except ConnectionError as error:
        raise ClusterError(f"no Ray answers at {os.environ['RAY_ADDRESS']}. Check RAY_ADDRESS.") from error
    try:
        yield
    finally:
        ray.shutdown()


def _set_up_ray_data() -> None:
    from ray.data import DataContext

    # Until Ray 2.64, an actor pool's `max_restarts` has no other spelling.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    context = DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def token_error(address: str, refusal: str) -> InputError:
    """Return the error for a cluster that has refused Ray's token, which is not the service's.

    Ray's first sentence is the cause, and the rest is advice that leaves out RAY_AUTH_TOKEN.
    """
    cause = refusal.splitlines()[0].split(". ")[0].rstrip(".")
    return InputError(
        f"the cluster at {address} needs the right Ray token ({cause}). Set RAY_AUTH_TOKEN to what "
        "`ray get-auth-token` prints on its head. RAY_AUTH_MODE must be the same here as there."
    )


class Connection(ExitStack):
    """Ray from a job's first need of it until the end of the block."""

    def __init__(self, workers: int | None = None, gpus: float | None = None) -> None:
        super().__init__()
        self.workers = workers
        self.gpus = gpus
        if gpus == 0:  # Small jobs run in this very process.
            from kbexpand.model.device import NO_GPU

            os.environ.update(NO_GPU)

    def use(self, small: bool = False) -> bool:
        """Connect, unless the work is done sooner than Ray starts and the user has not asked for workers."""
        if small and not (self.workers or self.gpus or is_cluster()):
            return False
        self.enter_context(connected(self.workers or 0))
        return True
