"""The errors that users can fix, their warnings, and the wording of validation failures."""

import errno
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

log = logging.getLogger(__name__)

_WARNINGS = 10
MORE_DUPLICATES = "%d more of these entities are likely duplicates."


CONTROLS = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
"""The characters that a terminal would obey."""


def harmless(text: str) -> str:
    """Return a text that is safe to show on a terminal."""
    return CONTROLS.sub("�", text).replace("\r\n", "\n")


class InputError(ValueError):
    """Bad input. The message names the place and the fix; nothing stored has changed."""

    def __str__(self) -> str:
        return harmless(super().__str__())  # It may quote a user's file, and end in a traceback.


class Damaged(InputError):
    """Something stored is not as it was written. No request is at fault."""


class StorageError(OSError):
    """A disk or an object store failed. `errno` is ENOSPC if it is full."""

    def __str__(self) -> str:
        return str(self.strerror)


class ClusterError(RuntimeError):
    """Ray did not start, or lost a process that the work needed."""

    @classmethod
    def of(cls, event: str, error: Exception) -> "ClusterError":
        """Return the error for one of Ray's, whose message holds a traceback that ends in the cause."""
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1][:400]
        advice = "The machine may be too busy, or short of memory. Free it, and repeat the command."
        return cls(f"{event} ({cause}). {advice}")


class Unavailable(StorageError):
    """The storage refused a call or did not answer it, which says nothing of what it holds."""


_OUTAGES = (
    (errno.ENOSPC, "No space left|quota exceeded", "the disk of {path} is full. Free some space."),
    (
        errno.EAGAIN,
        r"status(?: code:)? (?:503|429)|SLOW_DOWN|SERVICE_UNAVAILABLE|THROTTLING",
        "the server of {path} is throttling requests (503). Try again later, or with fewer workers.",
    ),
    (
        errno.EACCES,
        r"status(?: code:)? 40[13]|ACCESS_DENIED|ACCESS_KEY|SIGNATURE_DOES_NOT|AWS credentials|NoCredentials",
        "the server of {path} refused access (403). Check the AWS credentials, and the bucket's policy.",
    ),
    (
        errno.ETIMEDOUT,
        r"HTTP error: |NETWORK_CONNECTION|REQUEST_TIMEOUT|TimeoutError|Connection(Closed)?Error",
        "the server of {path} does not answer. Check the network, and the endpoint in the AWS settings.",
    ),
    (
        errno.EIO,
        r"status(?: code:)? (?:5\d\d|30\d|400)|INTERNAL_FAILURE|\(os error (?!2\)|22\))",
        "{path} cannot be used ({cause}). Check {check}.",
    ),
)
"""Lance and pyarrow give the cause only in their messages. Each row has its errno, those words, and ours.
The system's errors 2 and 22, a missing file and a read past its end, are signs of damage instead."""


def storage_error(path: object, error: Exception) -> StorageError:
    """Return a library's failure as an error that names its cause and the fix."""
    cause = re.sub(r",? (location: )?\S+\.rs:\d+:\d+", "", str(error) or repr(error))
    in_s3 = str(path).startswith("s3:")
    check = "the bucket, the network and the AWS settings" if in_s3 else "its disk and permissions"
    for number, words, message in _OUTAGES:
        if re.search(words, cause):
            return Unavailable(number, message.format(path=path, cause=cause[:600], check=check))
    advice = f"Check {check}, and run `kbexpand verify`."
    return StorageError(errno.EIO, f"{path} cannot be used ({cause[:600]}). {advice}")


@contextmanager
def storage_errors(path: object) -> Iterator[None]:
    """Turn the failures of Lance and pyarrow in the block, which have many classes, into `StorageError`."""
    try:
        yield
    except (InputError, StorageError):
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise storage_error(path, error) from error


class Unfinished(RuntimeError):
    """A job stopped or left some of its work undone. Unlike after an `InputError`, it may have written."""


@contextmanager
def begun(job: str) -> Iterator[None]:
    """Turn a failure in the block, which writes, into `Unfinished`. `job` is such as 'the import'."""
    try:
        yield
    except (StorageError, BrokenPipeError):
        raise
    except (InputError, OSError) as error:
        raise Unfinished(f"{job} stopped, and what it had written stays: {error}") from error


def warn_of_each(warnings: Sequence[str], rest: str) -> None:
    """Log the first few. `rest` has a %d for the number of the others."""
    for warning in warnings[:_WARNINGS]:
        log.warning(harmless(warning))
    if len(warnings) > _WARNINGS:
        log.warning(rest, len(warnings) - _WARNINGS)


_ADVICE = {
    "missing": "is missing; add it",
    "extra_forbidden": "is not a known field; check its spelling and letter case, or remove it",
}


def explain(error: "ValidationError") -> str:
    """Return the first few faults of a record, each with its field, as in `mentions[2].end: ...`."""
    faults = []
    for fault in error.errors()[:3]:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        message = _ADVICE.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        faults.append(f"{field.lstrip('.')}: {message}" if field else message)
    return "; ".join(faults)
