"""Writing a stream of rows as Parquet parts, each small enough for one task."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from kbexpand.sources.corpus import write_part


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector, which a part's many small objects would send over the whole worker."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class PartWriter:
    """Writes rows into a folder, and begins a new part whenever one holds enough text."""

    def __init__(self, folder: Path, schema: pa.Schema, characters_per_part: int = 4_000_000) -> None:
        self._folder = folder
        self._schema = schema
        self._limit = characters_per_part
        self._pending: list[dict[str, Any]] = []
        self._characters = self._parts = 0
        self.rows = 0

    def add(self, row: dict[str, Any]) -> None:
        """Add a row."""
        self._pending.append(row)
        self.rows += 1
        self._characters += sum(len(value) for value in row.values() if isinstance(value, str))
        if self._characters >= self._limit:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            write_part(self._folder, self._parts, pa.Table.from_pylist(self._pending, self._schema))
            self._pending = []
            self._characters = 0
            self._parts = self._parts + 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()
