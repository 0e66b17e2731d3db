"""Reading the members of a JSON array one at a time, whatever its length."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

import ijson

from kbexpand.records.core import DEEPEST, too_deep

_STEPS = {"start_array": 1, "start_map": 1, "end_array": -1, "end_map": -1}


def stream_items(
    pieces: Iterable[bytes], prefix: str, place: object, use_float: bool = False
) -> Iterator[Any]:
    """Yield the values at this ijson prefix. Raises ijson.JSONError, or InputError if it nests too deeply."""
    return ijson.items(ijson.from_iter(_shallow(pieces, place)), prefix, use_float=use_float)


def _shallow(pieces: Iterable[bytes], place: object) -> Iterator[bytes]:
    """Check each piece first: ijson keeps a path for every level, whose memory grows as a square."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events)
    depth = 0
    for piece in pieces:
        with suppress(ijson.JSONError, UnicodeError):  # The reader reports it, after the items before it.
            parser.send(piece)
        depths = list(accumulate((_STEPS[event] for event, _ in events if event in _STEPS), initial=depth))
        if max(depths) > DEEPEST:
            raise too_deep(place)
        depth = depths[-1]
        events.clear()
        yield piece
