"""Bringing up to date the labels that were stored before format 4. It happens once, before the next write."""

from dataclasses import replace

from kbexpand.kb.pending import redirect_ends
from kbexpand.store.rows import ONLINE
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change
from kbexpand.store.view import Address

_NO_NAME = 0
"""In place of the hashes of a deleted entity's names. Whatever takes its id is then a stranger."""


def earlier_labels(snapshot: Snapshot) -> list[Address]:
    """Return the labels that are still of an earlier format."""
    found = []
    for number, part in snapshot.labelled_parts.items():
        rows = part.shard.labels.before_format_4
        found += [Address(number, row) for row in rows[part.current[rows]].tolist()]
    return found


def upgrade_labels(snapshot: Snapshot) -> Change:
    """Give each earlier label its `namesakes`, and keep those of a deleted entity from any other.

    It is not known which entities were there when a null label was taught, so it rules out today's. Earlier
    releases kept the labels of a deleted entity, for whatever took its id next.
    """
    rows = []
    for row in snapshot.read(earlier_labels(snapshot)):
        assert row.label is not None
        namesakes = [] if row.label.entity else snapshot.namesake_ids(row.label.surface)
        rows.append(replace(row, label=row.label.model_copy(update={"namesakes": namesakes})))
    owners = redirect_ends(snapshot, {}, {row.target for row in rows if row.target})
    for owner in snapshot.get(owners.values()).values():
        if owner.source == ONLINE and owner.is_waiting:
            rows.append(owner.with_layers(former_names=[_NO_NAME]))
    return Change(rows)
