"""The store's upkeep, off the path of requests."""

import logging
import threading
import time
from collections.abc import Callable

from kbexpand.store.store import Store
from kbexpand.store.upkeep import clean_up, compact, merge_shards

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_CLEAN_UPS = 3600


class BackgroundUpkeep:
    """Call it after each write. A chore that is cut short leaves nothing that a reader would take up."""

    def __init__(self, store: Store) -> None:
        # A thread each, so that the tail stays short during a long merge.
        self._due = [
            _whenever_set(lambda: compact(store)),
            _whenever_set(lambda: merge_shards(store), rest=1),
            _whenever_set(lambda: clean_up(store), rest=_SECONDS_BETWEEN_CLEAN_UPS),
        ]

    def __call__(self, store: Store) -> None:
        compact(store, levels=1)  # These few rows take no longer than the write did.
        for due in self._due:
            due.set()


def _whenever_set(chore: Callable[[], object], rest: float = 0) -> threading.Event:
    due = threading.Event()

    def work() -> None:
        while due.wait():
            time.sleep(rest)
            due.clear()
            try:
                chore()
            except Exception as error:  # Every write is safe, and the next one brings another try.
                log.warning("The upkeep of the knowledge base failed: %s", error)

    threading.Thread(target=work, daemon=True).start()
    return due
