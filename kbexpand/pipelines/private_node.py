"""A Ray node for one command. It stays on this machine, starts on a busy one, and leaves nothing behind."""

import logging
import os
import secrets
import shutil
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partialmethod
from pathlib import Path
from typing import Any
from unittest.mock import DEFAULT, patch

import joblib
import psutil
import ray
from ray import _raylet
from ray._private import ray_constants, services
from ray._private.node import Node

from kbexpand.records.errors import ClusterError

_start_raylet = Node.start_raylet
_start_process = services.start_ray_process
_LONGEST_PARENT = 28
"""Ray's sockets lie deep in its folder, and a socket's path has at most about a hundred bytes."""


@contextmanager
def private_node(cpus: int) -> Iterator[None]:
    """Run a node with at least `cpus`. Its folder stays only after a `ClusterError`, for the logs in it."""
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    folder = Path(tempfile.mkdtemp(prefix="ray-", dir=parent if len(parent) <= _LONGEST_PARENT else "/tmp"))
    daemons: set[psutil.Process] = set()
    keep = False
    agent_port = _reserved_port()
    try:
        earlier = set(psutil.Process().children())
        try:
            _start(folder, cpus, agent_port.getsockname()[1])
        except Exception as error:  # Ray raises this very class.
            raise ClusterError.of("Ray did not start", error) from error
        finally:
            daemons = set(psutil.Process().children()) - earlier
        yield
    except ClusterError as error:
        keep = True
        raise ClusterError(f"{error} Ray's logs are in {folder / 'session_latest' / 'logs'}.") from error
    finally:
        _stop(daemons)
        agent_port.close()
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def _reserved_port() -> socket.socket:
    """Return a socket whose port the system gives to nobody else. Ray's agent can still listen there."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def _start(folder: Path, cpus: int, agent_port: int) -> None:
    # Otherwise Ray would file a token of its own in the user's home.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    warnings.filterwarnings("ignore", "lance is not fork-safe")  # Ray forks only to start other programs.
    start_raylet = partialmethod(_start_raylet_at_once, agent_port)
    with (
        patch.multiple(Node, start_raylet=start_raylet, start_api_server=_start_no_dashboard),
        patch.multiple(Node, start_monitor=DEFAULT, start_log_monitor=DEFAULT),  # For autoscaling and logs.
        patch.object(services, "start_ray_process", _start_without_dashboard_agent),
    ):
        ray.init(
            address="local",
            num_cpus=max(cpus, joblib.cpu_count()),  # Ray would count cores that the process may not use.
            include_dashboard=False,
            object_store_memory=2**30,  # Jobs pass file names; only ingest's shuffle holds data, and spills.
            logging_level=logging.ERROR,
            log_to_driver=False,
            _temp_dir=str(folder),
        )


def _start_no_dashboard(node: Node, **options: Any) -> None:
    """Ray runs this daemon even with no dashboard or usage statistics, and it asks cloud metadata addresses.

    Ray Data would wait 40 seconds for its address whenever a task is slow, so it gets an invalid one.
    """
    key = ray_constants.DASHBOARD_ADDRESS.encode()
    node.get_gcs_client().internal_kv_put(key, b"127.0.0.1:none", True, ray_constants.KV_NAMESPACE_DASHBOARD)


def _start_without_dashboard_agent(command: list[str], *arguments: Any, **options: Any) -> Any:
    """The raylet insists on this agent, and ends with it. `cat` stands in, and waits on the raylet's pipe."""
    flag = "--dashboard_agent_command="
    command = [f"{flag}/bin/sh -c cat" if word.startswith(flag) else word for word in command]
    return _start_process(command, *arguments, **options)


def _start_raylet_at_once(node: Node, agent_port: int, *arguments: Any, **options: Any) -> None:
    """The raylet aborts unless its agents name their ports within 15 seconds, and no setting changes that.

    So the one agent that we use is given its port, and the other's are marked as not in use.
    """
    node._ray_params.runtime_env_agent_port = agent_port
    unused = _raylet.METRICS_AGENT_PORT_NAME, _raylet.METRICS_EXPORT_PORT_NAME
    for name in (*unused, _raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME):
        _raylet.persist_port(node.get_session_dir_path(), node.node_id, name, -1)
    _start_raylet(node, *arguments, **options)


def _stop(daemons: set[psutil.Process]) -> None:
    """Ray ends only the daemons of a node that came up, and leaves their children to notice that."""
    family = _with_descendants(daemons)
    try:
        ray.shutdown()
    finally:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.suspend()  # Or it might start another after the listing.
        for process in _with_descendants(family):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _with_descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    family = set(processes)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            family.update(process.children(recursive=True))
    return family
