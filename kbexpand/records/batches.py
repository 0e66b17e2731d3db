"""Documents in lists that are worth linking together, and that fit in memory and in a request."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_CHARACTERS = 100_000
_DOCUMENTS = 256


def in_batches(documents: Iterable[Item]) -> Iterator[list[Item]]:
    """Yield lists, of which the last may be empty. What has no `text` passes through in its place."""
    batch = []
    characters = 0
    for document in documents:
        batch.append(document)
        characters += len(getattr(document, "text", ""))
        if characters >= _CHARACTERS or len(batch) == _DOCUMENTS:
            yield batch
            batch = []
            characters = 0
    yield batch
