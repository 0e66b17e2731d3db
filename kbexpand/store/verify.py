"""Checking that a knowledge base is whole, one fragment at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.records.errors import Unavailable
from kbexpand.store.history import holding
from kbexpand.store.rows import Row, from_table
from kbexpand.store.shard import Shard
from kbexpand.store.shard_folders import ShardFolders
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store

_RESTORE = "Restore the knowledge base from a copy, or expand or register it again."


class Fault(NamedTuple):
    """Something that is wrong with a knowledge base."""

    message: str
    shard: Path | None = None
    """The shard to rebuild, if that mends it."""


def faults(store: Store) -> Iterator[Fault]:
    """Read every row and every shard, and describe what is wrong."""
    return faults_of(store.snapshot(), store.shards, store.fingerprint)


def faults_of(snapshot: Snapshot, shards: ShardFolders, fingerprint: str) -> Iterator[Fault]:
    """Describe what is wrong with one version, whose folder need not be a knowledge base yet."""
    ids = []
    damaged = set(filter(shards.is_damaged, {*snapshot.listed, *snapshot.folders.values()}))
    with holding(snapshot.dataset):
        for number, part in snapshot.parts.items():
            folder = snapshot.folders[number]
            digests = None if folder in damaged else _digests(part.shard)  # A damaged trie is unsafe to walk.
            for fragment, (shard, span) in snapshot.pieces(number).items():
                try:
                    table = snapshot.stored_rows(fragment)
                    rows = from_table(table)
                except Unavailable:
                    raise
                except (OSError, ValueError) as error:
                    path = snapshot.dataset.get_fragment(fragment).metadata.files[0].path
                    cause = error.__cause__ or error
                    yield Fault(f"the data file {path} cannot be read ({cause}). {_RESTORE}")
                    continue
                current = snapshot.fragments[fragment].current
                ids += table["id"].filter(current).chunks
                bad = list(_row_faults(fingerprint, table, rows))
                yield from (Fault(message) for offset, message in bad if current[offset])
                if digests is not None and not bad:
                    rebuilt = Shard.build(rows, snapshot.width)
                    if not (
                        _holds(shard, span, rebuilt) and np.array_equal(digests[span], _digests(rebuilt))
                    ):
                        damaged.add(folder)
    for folder in sorted(damaged):
        yield Fault(f"the shard {folder} does not match the table. Run `kbexpand repair`.", folder)
    counts = pa.chunked_array(ids, pa.string()).value_counts()
    for repeated in counts.filter(pc.greater(counts.field("counts"), 1)).to_pylist():
        yield Fault(f"{repeated['values']!r} has {repeated['counts']} rows. {_RESTORE}")


def _row_faults(expected: str, table: pa.Table, rows: list[Row]) -> Iterator[tuple[int, str]]:
    for offset, (row, fingerprint) in enumerate(zip(rows, table["fingerprint"].to_pylist(), strict=True)):
        if row.damaged:
            yield offset, f"the row of {row.id!r} does not match its checksum. {_RESTORE}"
        if fingerprint != expected:
            yield offset, f"the row of {row.id!r} comes from another model. {_RESTORE}"


def _digests(shard: Shard) -> np.ndarray:
    """For each row, a sum of hashes of its entries in the indexes that are not in the order of the rows."""
    digests = [0] * len(shard.facts)
    for key, (row, *match) in shard.names.entries():
        digests[row % len(digests)] ^= hash((key, row < len(digests), *match))
    sums = np.array(digests, np.int64)
    for hashes, rows in (shard.ids, shard.attributes):
        np.add.at(sums, rows % len(sums), hashes + rows // len(sums))
        sums += np.any(hashes[1:] < hashes[:-1])
    return sums


def _holds(shard: Shard, span: slice, rebuilt: Shard) -> bool:
    keys, starts = shard.words.of_rows(span)
    table = shard.name_table
    names = table.of_rows(span)
    codes = rebuilt.name_table.embeddings.codes
    kept = codes.any(axis=1)  # The table may lack some, which a migration then makes.
    return (
        table.texts[names].equals(rebuilt.name_table.texts)
        and np.array_equal(table.grams.sizes[names], rebuilt.name_table.grams.sizes)
        and np.array_equal(table.grams.terms_of(np.r_[names]), rebuilt.name_table.grams.held)
        and np.array_equal(table.embeddings.codes[names][kept], codes[kept])
        and shard.facts[span].equals(rebuilt.facts)
        and np.array_equal(shard.vectors[span], rebuilt.vectors)
        and np.array_equal(keys, rebuilt.words.keys)
        and np.array_equal(starts, rebuilt.words.starts)
    )
