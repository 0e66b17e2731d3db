"""One committed version of a knowledge base."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.store.rows import Row, from_table
from kbexpand.store.shard import FACTS, SHARD_VERSION, Shard
from kbexpand.store.view import Address, Part, View, by_part

log = logging.getLogger(__name__)

SAVED_SHARD_ROWS = 256
"""A fragment with fewer rows is part of the tail: each reader indexes it in memory."""
MODEL_KEY = "kbexpand.model"
"""The table's setting that names the installed model, so that installing one is a commit."""


def shard_name(fragment: lance.FragmentMetadata) -> str:
    """A shard is named after its fragment's data file, which is known before the commit."""
    return f"{Path(fragment.files[0].path).stem}.v{SHARD_VERSION}"


class Snapshot(View):
    """Its parts are the table's fragments, by id. It never changes, so a request sees one version."""

    def __init__(self, dataset: lance.LanceDataset, shards: Path, earlier: "Snapshot | None" = None) -> None:
        """Only the fragments that differ from `earlier`'s are read."""
        self.dataset = dataset
        self.version: int = dataset.version
        self.width: int = dataset.schema.field("static").type.list_size
        self.model_id: str = dataset.config()[MODEL_KEY]
        self.names: dict[int, str] = {}
        self._deletions: dict[int, int] = {}
        parts = {}
        for fragment in dataset.get_fragments():
            number, metadata = fragment.fragment_id, fragment.metadata
            self.names[number] = shard_name(metadata)
            self._deletions[number] = metadata.num_deletions
            if earlier is None or earlier.names.get(number) != self.names[number]:
                parts[number] = Part(self._shard(fragment, shards / self.names[number]), _current(fragment))
            elif earlier._deletions[number] != self._deletions[number]:
                parts[number] = Part(earlier.parts[number].shard, _current(fragment))
            else:
                parts[number] = earlier.parts[number]
        super().__init__(parts)

    def _shard(self, fragment: lance.LanceFragment, folder: Path) -> Shard:
        try:
            return Shard.load(folder)
        except (OSError, RuntimeError, ValueError):
            # The tail: small fragments have no saved shard. A lost or unreadable one is rebuilt likewise.
            if fragment.physical_rows >= SAVED_SHARD_ROWS:
                log.info("Indexing %s rows into %s", f"{fragment.physical_rows:,}", folder)
            shard = Shard.build(from_table(self.stored_rows(fragment)), self.width)
        if fragment.physical_rows >= SAVED_SHARD_ROWS and not folder.exists():
            with suppress(OSError):  # A reader may have no right to write.
                shard.save(folder)
        return shard

    def stored_rows(self, fragment: lance.LanceFragment) -> pa.Table:
        """All rows of a fragment in their stored order, replaced ones included."""
        return self.dataset.scanner(
            fragments=[fragment], with_row_id=True, include_deleted_rows=True
        ).to_table()

    def read(self, addresses: Iterable[Address]) -> list[Row]:
        """The whole rows at these addresses, from the table."""
        rows = []
        for number, offsets in by_part(addresses).items():
            among_current = np.cumsum(self.parts[number].current)[offsets] - 1
            rows += from_table(self.dataset.get_fragment(number).take(among_current.tolist()))
        return rows

    def get(self, ids: Iterable[str]) -> dict[str, Row]:
        return {row.id: row for row in self.read(self.locate(ids).values())}

    def entity_row(self, entity_id: str) -> Row | None:
        """The row of the entity that an id stands for, at the end of any redirects."""
        return next(iter(self.read(self.resolve([entity_id]).values())), None)

    def entities(self, *columns: str) -> pa.Table:
        """These facts of every entity."""
        batches = [part.shard.facts.select(columns).filter(part.live) for part in self.parts.values()]
        return pa.Table.from_batches(batches, pa.schema([FACTS.field(name) for name in columns]))

    def still_from(self, source: str, ids: Iterable[str]) -> list[str]:
        """Those of these ids whose rows belong to this source."""
        return [id_ for id_, address in self.locate(ids).items() if self.fact(address, "source") == source]

    def ids_from(self, source: str) -> pa.ChunkedArray:
        return self.entities("id", "source").filter(pc.field("source") == source)["id"]


def _current(fragment: lance.LanceFragment) -> np.ndarray:
    if fragment.metadata.deletion_file is None:
        return np.ones(fragment.physical_rows, bool)
    addresses = fragment.scanner(columns=[], with_row_address=True).to_table()["_rowaddr"].to_numpy()
    current = np.zeros(fragment.physical_rows, bool)
    current[addresses & 0xFFFFFFFF] = True
    return current
