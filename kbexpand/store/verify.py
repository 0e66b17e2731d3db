"""Checking that a knowledge base is whole, one fragment at a time."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.store.merged import is_as_written
from kbexpand.store.rows import Row, checksum, from_table
from kbexpand.store.shard import Shard
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store
from kbexpand.store.vector_index import ExactIndex

_RESTORE = "Restore the knowledge base from a copy."


def faults(store: Store) -> Iterator[str]:
    """Read every row and every shard, and describe what is wrong."""
    snapshot, ids = store.snapshot(), []
    for number, part in snapshot.parts.items():
        folder, digests = snapshot.folders[number], _digests(part.shard)
        is_merged = folder in snapshot.merged
        matches = not is_merged or is_as_written(folder)
        for fragment, (shard, span) in snapshot.pieces(number).items():
            try:
                rows = from_table(table := snapshot.stored_rows(fragment))
            except (OSError, ValueError) as error:
                path = snapshot.dataset.get_fragment(fragment).metadata.files[0].path
                yield f"the data file {path} cannot be read ({error}). {_RESTORE}"
                continue
            ids.append(table["id"].filter(snapshot.fragments[fragment].current))
            yield from _row_faults(store, snapshot, fragment, table, rows)
            rebuilt = Shard.build(rows, snapshot.width)
            matches &= _holds(shard, span, rebuilt) and np.array_equal(digests[span], _digests(rebuilt))
            matches &= is_merged or _same_summaries(shard, rebuilt)
        if not matches:
            yield f"the shard {folder} does not match the table. Delete that folder, and it is rebuilt."
    counts = pa.chunked_array([chunk for own in ids for chunk in own.chunks], pa.string()).value_counts()
    for repeated in counts.filter(pc.greater(counts.field("counts"), 1)).to_pylist():
        yield f"{repeated['values']!r} has {repeated['counts']} rows. {_RESTORE}"


def _row_faults(
    store: Store, snapshot: Snapshot, fragment: int, table: pa.Table, rows: list[Row]
) -> Iterator[str]:
    stored = zip(*(table[name].to_pylist() for name in ("record", "checksum", "fingerprint")), strict=True)
    currents = snapshot.fragments[fragment].current
    for row, current, (record, expected, fingerprint) in zip(rows, currents, stored, strict=True):
        if current and checksum(row.id, row.source, record, row.vectors) != expected:
            yield f"the row of {row.id!r} does not match its checksum. {_RESTORE}"
        if current and fingerprint != store.fingerprint:
            yield f"the row of {row.id!r} comes from another model. {_RESTORE}"


def _digests(shard: Shard) -> np.ndarray:
    """For each row, a sum of hashes of its entries in the indexes that are not in the order of the rows."""
    digests = [0] * len(shard.facts)
    for key, (row, *tie) in shard.names.entries():
        digests[row % len(digests)] ^= hash((key, row < len(digests), *tie))
    sums = np.array(digests, np.int64)
    for hashes, rows in (shard.ids, shard.attributes):
        np.add.at(sums, rows % len(sums), hashes + rows // len(sums))
        sums += np.any(hashes[1:] < hashes[:-1])
    return sums


def _holds(shard: Shard, span: slice, rebuilt: Shard) -> bool:
    keys, starts = shard.words.of_rows(span)
    return (
        shard.facts[span].equals(rebuilt.facts)
        and np.array_equal(shard.vectors[span], rebuilt.vectors)
        and np.array_equal(keys, rebuilt.words.keys)
        and np.array_equal(starts, rebuilt.words.starts)
    )


def _same_summaries(shard: Shard, rebuilt: Shard) -> bool:
    same_cases = sorted(shard.words.cases.items()) == sorted(rebuilt.words.cases.items())
    rows = [index.rows() for index in (shard.index, rebuilt.index) if isinstance(index, ExactIndex)]
    return same_cases and len(rows) == 2 and np.array_equal(rows[0], rows[1])
