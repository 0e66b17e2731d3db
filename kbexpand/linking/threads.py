"""Keeping NumPy's threads off the cores while linking."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """NumPy's products here are small. After each, its threads spin on cores that torch and FAISS need.

    The limit is the whole process's, so it is lifted when the last of several blocks ends.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_own_pools().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


@cache
def _own_pools() -> ThreadpoolController:
    return ThreadpoolController().select(threading_layer="pthreads")
