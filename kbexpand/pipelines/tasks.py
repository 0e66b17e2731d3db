"""Work and its results as rows of Ray Data. A user's error is a result too: Ray would bury it."""

import pickle
from collections.abc import Callable, Iterable
from typing import Any

from kbexpand.records.errors import InputError

Row = dict[str, bytes]


def as_rows(work: Iterable[object]) -> list[Row]:
    """Return a row for each piece of work."""
    return [{"work": pickle.dumps(piece)} for piece in work]


def carry_out(row: Row, worker: Callable[[Any], object]) -> Row:
    """Return the row of the result of a row's work."""
    return attempt(worker, pickle.loads(row["work"]))


def attempt(function: Callable[[Any], object], work: object) -> Row:
    """Return the row of a function's result, or of the error that a user can fix."""
    try:
        return {"result": pickle.dumps(function(work))}
    except (InputError, OSError) as error:
        return {"result": pickle.dumps(error)}


def result_of(row: Row) -> Any:
    """Return the result in a row, or raise its error."""
    result = pickle.loads(row["result"])
    if isinstance(result, Exception):
        raise result
    return result
