"""A lock that a process holds through a long job, on a disk or in S3. A killed holder soon loses it."""

import errno
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kbexpand.files.s3 import AnyPath, S3Path, Tagged
from kbexpand.records.errors import StorageError

log = logging.getLogger(__name__)

LEASE_SECONDS = 30.0
"""In S3, a holder that has not renewed its lock for this long is taken for dead."""
_RENEWALS_IN_A_LEASE = 10


@contextmanager
def locked(path: AnyPath, waiting: str) -> Iterator[Callable[[], None]]:
    """Hold the lock at `path` through the block. If another has it, log `waiting`, and wait.

    The block is given a function that raises `StorageError` if the lock has been lost since.
    """
    lock = _Lease(path) if isinstance(path, S3Path) else _DiskLock(path)
    if not lock.try_to_take():
        log.info("%s", waiting)
        while not lock.try_to_take():
            time.sleep(lock.pause)
    try:
        yield lock.confirm
    finally:
        lock.release()


class _DiskLock:
    """The system releases it when its process ends, and at no other time."""

    pause = 0.1

    def __init__(self, path: Path) -> None:
        self._lock = FileLock(path, blocking=False)

    def try_to_take(self) -> bool:
        with suppress(Timeout):
            self._lock.acquire()
        return self._lock.is_locked

    def confirm(self) -> None:
        pass

    def release(self) -> None:
        self._lock.release()


class _Lease:
    """An object that names its holder, who keeps rewriting it. It is empty once it is released.

    A waiter times by its own clock how long the object stays the same, so no two clocks need agree.
    """

    def __init__(self, path: S3Path) -> None:
        self.pause = LEASE_SECONDS / _RENEWALS_IN_A_LEASE
        self._path = path
        self._holder = uuid.uuid4().hex.encode()
        self._seen: Tagged | None = None
        self._seen_since = time.monotonic()
        self._writing = threading.Lock()
        self._released = threading.Event()

    def try_to_take(self) -> bool:
        found = self._path.read_tagged()
        if found != self._seen:
            self._seen = found
            self._seen_since = time.monotonic()
        is_free = found is None or not found.content
        has_expired = time.monotonic() - self._seen_since > LEASE_SECONDS
        if not (is_free or has_expired) or not self._sign(found):
            return False
        threading.Thread(target=self._keep_renewing, daemon=True).start()
        return True

    def confirm(self) -> None:
        if not self._renew():
            raise StorageError(
                errno.ENOLCK,
                f"this job was silent for over {LEASE_SECONDS:.0f} seconds, so another took its lock, "
                f"{self._path}. Repeat the command.",
            )

    def release(self) -> None:
        self._released.set()
        with self._writing, suppress(StorageError):  # It then expires.
            found = self._path.read_tagged()
            if self._is_ours(found):
                self._path.write_if(b"", found)

    def _keep_renewing(self) -> None:
        while not self._released.wait(self.pause):
            with suppress(StorageError):  # The job itself reports a storage that stays away.
                self._renew()

    def _renew(self) -> bool:
        with self._writing:
            found = self._path.read_tagged()
            return self._is_ours(found) and not self._released.is_set() and self._sign(found)

    def _sign(self, replacing: Tagged | None) -> bool:
        """A put whose answer was lost is repeated and then refused, so a refusal is checked."""
        signature = self._holder + uuid.uuid4().hex.encode()
        return self._path.write_if(signature, replacing) or self._is_ours(self._path.read_tagged())

    def _is_ours(self, found: Tagged | None) -> bool:
        return found is not None and found.content.startswith(self._holder)
