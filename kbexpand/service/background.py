"""The store's upkeep, off the path of requests."""

import logging
import threading
from collections.abc import Callable

from kbexpand.store.store import Store
from kbexpand.store.upkeep import clean_up, compact, merge_shards

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_CLEAN_UPS = 3600


class BackgroundUpkeep:
    """Call it after each write. A chore that is cut short leaves nothing that a reader would take up."""

    def __init__(self, store: Store) -> None:
        self._stopped = threading.Event()
        self._due: list[threading.Event] = []
        self._threads: list[threading.Thread] = []
        # A thread each, so that the tail stays short during a long merge.
        self._whenever_due(lambda: compact(store))
        self._whenever_due(lambda: merge_shards(store), rest=1)
        self._whenever_due(lambda: clean_up(store), rest=_SECONDS_BETWEEN_CLEAN_UPS)

    def __call__(self, store: Store) -> None:
        """Compact the smallest fragments now, and wake the other chores."""
        compact(store, levels=1)  # These few rows take no longer than the write did.
        for due in self._due:
            due.set()

    def stop(self) -> None:
        """Wait for the chores that have begun, and begin no more."""
        self._stopped.set()
        for due, thread in zip(self._due, self._threads, strict=True):
            due.set()
            thread.join()

    def _whenever_due(self, chore: Callable[[], object], rest: float = 0) -> None:
        due = threading.Event()

        def work() -> None:
            while not self._stopped.is_set() and due.wait() and not self._stopped.wait(rest):
                due.clear()
                try:
                    chore()
                except Exception as error:  # Every write is safe, and the next one brings another try.
                    log.warning("The upkeep of the knowledge base failed: %s", error)

        self._due.append(due)
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()
