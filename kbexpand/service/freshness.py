"""The version that a read is answered from: the newest or, while the storage fails, the last one seen."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from kbexpand.records.errors import Damaged
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Head, Store

log = logging.getLogger(__name__)

_PATIENCE = 3.0
"""Seconds for the storage to name its newest version. Loading that version may take longer."""
_PATIENCE_AFTER_FAILURE = 0.5
"""Lance repeats a refused call for seconds, and each request would wait for all of that."""
_LOOKS = 32


class Freshness:
    """It asks the storage before each read, but waits only so long."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._looks = ThreadPoolExecutor(_LOOKS)
        self._unanswered: Future[Head] | None = None
        """The last look, if it failed or was overdue."""
        self._checked = time.monotonic()
        self._failing = threading.Event()

    def snapshot(self) -> tuple[Snapshot, bool]:
        """Return a snapshot, and whether it is stale: whether there may be a newer one."""
        try:
            snapshot = self._store.snapshot(self._look())
        except (OSError, Damaged) as error:
            if not self._failing.is_set():
                log.warning("Answers are stale until the knowledge base can be read again: %r", error)
            self._failing.set()
            return self._store.last, True
        self._checked = time.monotonic()
        self._failing.clear()
        return snapshot, False

    @property
    def is_stale(self) -> bool:
        """Whether the last look failed."""
        return self._failing.is_set()

    def _look(self) -> Head:
        last = self._unanswered
        if last and not last.done():  # Later requests need not wait as well.
            raise TimeoutError
        look = self._looks.submit(self._store.look)
        try:
            head = look.result(_PATIENCE_AFTER_FAILURE if last and last.exception() else _PATIENCE)
        except (OSError, Damaged):
            self._unanswered = look
            raise
        self._unanswered = None
        return head

    def gauges(self) -> dict[str, float]:
        """Return the values of `metrics.GAUGES`. One that cannot be known is left out."""
        held = self._store.last
        gauges: dict[str, float] = {"kb_version": held.version, "entities": len(held), "tail_rows": held.tail}
        gauges |= {"stale": self.is_stale, "lag_seconds": time.monotonic() - self._checked}
        with suppress(OSError):
            gauges["lag_versions"] = max(0, self._look().commit.version - held.version)
        return gauges
