"""Failures that come after a job has begun to write, which must not be taken for refusals."""

from collections.abc import Iterator
from contextlib import contextmanager

from kbexpand.records.errors import InputError, StorageError


class Unfinished(RuntimeError):
    """A job stopped or left some of its work undone. Unlike after an `InputError`, it may have written."""


@contextmanager
def begun(job: str) -> Iterator[None]:
    """Around the part of a job that writes. `job` names it, as in 'the import'."""
    try:
        yield
    except (StorageError, BrokenPipeError):
        raise
    except (InputError, OSError) as error:
        raise Unfinished(f"{job} stopped, and what it had written stays: {error}") from error
