"""Bringing up to date the labels that were stored before format 4."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow.compute as pc

from kbexpand.store.rows import ONLINE
from kbexpand.store.shard import Shard
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store
from kbexpand.store.view import RowAddress

_NO_NAME = 0
"""In place of the hashes of a deleted entity's names. Whatever takes its id is then a stranger."""
_earlier_rows: WeakKeyDictionary[Shard, np.ndarray] = WeakKeyDictionary()


def upgrade_labels(store: Store) -> None:
    """Upgrade any earlier labels, in one commit. Call this before each write.

    The manifest cannot tell whether there are any, since a rollback or `reencode` may bring them back.
    """
    if _earlier_labels(store.last):
        store.write(_upgraded, ONLINE)


def _earlier_labels(snapshot: Snapshot) -> list[RowAddress]:
    found = []
    for number, part in snapshot.labelled_parts.items():
        if part.shard not in _earlier_rows:
            rows = part.shard.labels.rows
            is_recent = pc.match_substring(part.shard.facts["extras"].take(rows), '"namesakes":')
            _earlier_rows[part.shard] = rows[~is_recent.fill_null(False).to_numpy(zero_copy_only=False)]
        rows = _earlier_rows[part.shard]
        found += [RowAddress(number, row) for row in rows[part.current[rows]].tolist()]
    return found


def _upgraded(snapshot: Snapshot) -> Change:
    """Give each earlier label its `namesakes`, and keep those of a deleted entity from any other.

    It is not known which entities were there when a null label was taught, so it rules out today's. Earlier
    releases kept the labels of a deleted entity, for whatever took its id next.
    """
    rows = []
    for row in snapshot.read(_earlier_labels(snapshot)):
        assert row.label is not None
        namesakes = [] if row.label.entity else snapshot.namesake_ids(row.label.surface)
        rows.append(replace(row, label=row.label.model_copy(update={"namesakes": namesakes})))
    owners = snapshot.redirect_ends({row.target for row in rows if row.target})
    for owner in snapshot.get(owners.values()).values():
        if owner.source == ONLINE and owner.is_waiting:
            rows.append(owner.with_layers(former_names=[_NO_NAME]))
    return Change(rows)
