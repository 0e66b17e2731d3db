"""How the service's processes share the cores, so that a light read never waits for one."""

import os
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

_NICENESS = 5
"""A light read then gets a core at once. Any more would starve a replica beside other busy programs."""


def thread_pool(size: int, light: bool) -> ThreadPoolExecutor:
    """Return a pool. A light read uses one core, or it would wait at each step for one that is busy.

    OpenMP keeps its limit for each thread apart.
    """
    return ThreadPoolExecutor(size, initializer=(lambda: threadpool_limits(1)) if light else None)


def one_core_thread() -> ThreadPoolExecutor:
    """Return a thread in which torch and FAISS use one core, while the other threads keep theirs."""
    import torch  # A cluster's gateway needs none.

    def limit() -> None:
        torch.get_num_threads()  # Its first use in a thread sets the limit, and would undo ours.
        torch.set_num_threads(1)
        threadpool_limits(1, user_api="openmp")

    thread = ThreadPoolExecutor(1)
    usual = torch.get_num_threads()
    thread.submit(limit).result()
    torch.set_num_threads(usual)  # New threads start with the number that was set last.
    return thread


def give_way() -> None:
    """Lower the priority of this thread, and of those that it starts."""
    os.nice(_NICENESS)
