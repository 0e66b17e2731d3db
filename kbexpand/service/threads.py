"""How the service's processes share the cores, so that a light read never waits for one."""

import os
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

_NICENESS = 5
"""A light read then gets a core at once. Any more would starve a replica beside other busy programs."""


def thread_pool(size: int, light: bool) -> ThreadPoolExecutor:
    """A light read uses one core: FAISS and NumPy would wait at each step for one that a heavy read has.

    OpenMP keeps its limit for each thread apart.
    """
    return ThreadPoolExecutor(size, initializer=(lambda: threadpool_limits(1)) if light else None)


def give_way() -> None:
    """Lower the priority of this thread, and of those that it starts."""
    os.nice(_NICENESS)
