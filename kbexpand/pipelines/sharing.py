"""Sharing out a cluster's free CPUs and GPUs among a job's workers."""

import logging
import math
from typing import Any, NamedTuple

import ray

from kbexpand.pipelines.cluster import is_cluster
from kbexpand.records.errors import InputError

log = logging.getLogger(__name__)

_SLIVER = 0.001
"""Of a GPU. It is enough for Ray to run a task where there is one."""


class Share(NamedTuple):
    """A job's number of workers, and what each reserves."""

    workers: int
    cpus: int
    gpus: float
    """Of each worker: none, a fraction, or one."""

    def environment(self) -> dict[str, str]:
        """Return a worker's variables. Ray would let one that has reserved no GPU use any of its node's."""
        from kbexpand.model.device import NO_GPU

        return NO_GPU if not self.gpus and ray.cluster_resources().get("GPU") else {}

    def options(self, **variables: str) -> dict[str, Any]:
        """Return the options of Ray Data's tasks and actors, which get these variables too."""
        variables |= self.environment()
        environment = {"runtime_env": {"env_vars": variables}} if variables else {}
        return {"num_cpus": self.cpus, "num_gpus": self.gpus, **environment}


def share_out(workers: int | None, at_most: int, gpus_each: float | None = None) -> Share:
    """Return a job's share. By default it has a worker for each GPU or, with none, each CPU up to eight.

    Every worker holds its own copy of the model, so further cores become threads. A copy runs on one GPU,
    so a worker that is given several becomes as many workers.
    """
    # A service on the same cluster keeps what it has reserved, and what is left of two GPUs is not one.
    free = list(ray._private.state.available_resources_per_node().values())
    cpus = max(1, int(sum(node.get("CPU", 0) for node in free)))
    each = 1 if gpus_each is None else min(1, gpus_each)
    copies = math.ceil(gpus_each or 1)
    places = sum(int(node.get("GPU", 0) / each + 1e-6) for node in free) if each else 0
    if gpus_each is None and not (places and gpus_are_usable()):
        each = 0
    elif gpus_each and places and not gpus_are_usable():
        log.warning("The installed torch cannot use the GPUs that Ray counts, so the work runs on CPUs.")
    by_default = max(1, places // copies) if each else min(cpus, 8)
    workers = min((workers or by_default) * copies, max(1, at_most))
    if each and workers > places:
        left = sum(node.get("GPU", 0) for node in free)
        shortage = f"{workers} workers need {workers * each:g} GPUs, and {left:g} are free."
        if not (gpus_each and is_cluster()):
            raise InputError(f"{shortage} Lower --workers or --gpus.")
        log.warning("%s Waiting for the cluster to grow.", shortage)
    nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
    smallest_node = min((int(node["CPU"]) for node in nodes if node.get("CPU")), default=1)
    per_node = math.ceil(workers / max(1, cpus // smallest_node))
    return Share(workers, max(1, min(smallest_node // per_node, cpus // workers)), each)


def gpus_are_usable() -> bool:
    """Ask a node whether torch can use its GPU. Ray counts Apple silicon too, and any other card."""
    if ray.available_resources().get("GPU", 0) < _SLIVER:
        return True  # The cluster may yet grow.
    return ray.get(ray.remote(num_cpus=0, num_gpus=_SLIVER)(_has_gpu).remote())


def _has_gpu() -> bool:
    from kbexpand.model.device import best_device

    return best_device().type == "cuda"
