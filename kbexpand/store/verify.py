"""Checking that a knowledge base is whole."""

from collections import Counter
from collections.abc import Iterator

import lance
import numpy as np

from kbexpand.store.rows import checksum, from_table
from kbexpand.store.shard import Shard
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store

_RESTORE = "Restore the knowledge base from a copy."


def faults(store: Store) -> Iterator[str]:
    """Read every row and every shard, and describe what is wrong."""
    snapshot, ids = store.snapshot(), Counter[str]()
    for fragment in snapshot.dataset.get_fragments():
        try:
            yield from _fragment_faults(store, snapshot, fragment, ids)
        except (OSError, ValueError) as error:
            yield f"the data file {fragment.metadata.files[0].path} cannot be read ({error}). {_RESTORE}"
    yield from (f"{id_!r} has {rows} rows. {_RESTORE}" for id_, rows in ids.items() if rows > 1)


def _fragment_faults(
    store: Store, snapshot: Snapshot, fragment: lance.LanceFragment, ids: Counter[str]
) -> Iterator[str]:
    table, part = snapshot.stored_rows(fragment), snapshot.parts[fragment.fragment_id]
    rows = from_table(table)
    stored = zip(*(table[name].to_pylist() for name in ("record", "checksum", "fingerprint")), strict=True)
    for row, current, (record, expected, fingerprint) in zip(rows, part.current, stored, strict=True):
        if current:
            ids[row.id] += 1
            if checksum(row.id, row.source, record, row.vectors) != expected:
                yield f"the row of {row.id!r} does not match its checksum. {_RESTORE}"
            if fingerprint != store.fingerprint:
                yield f"the row of {row.id!r} comes from another model. {_RESTORE}"
    if not _same(part.shard, Shard.build(rows, snapshot.width)):
        folder = store.shards / snapshot.names[fragment.fragment_id]
        yield f"the shard {folder} does not match the table. Delete that folder, and it is rebuilt."


def _same(first: Shard, second: Shard) -> bool:
    return (
        first.facts.equals(second.facts)
        and np.array_equal(first.ids, second.ids)
        and np.array_equal(first.attributes, second.attributes)
        and np.array_equal(first.words.keys, second.words.keys)
        and np.array_equal(first.words.starts, second.words.starts)
        and sorted(first.words.cases.items()) == sorted(second.words.cases.items())
        and np.array_equal(first.vectors, second.vectors)
        and np.array_equal(first.index.reconstruct_n(), second.index.reconstruct_n())
        and first.names.entries() == second.names.entries()
    )
