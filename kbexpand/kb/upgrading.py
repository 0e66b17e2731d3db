"""Bringing up to date the labels that were stored before format 4. It happens once, before the next write."""

from dataclasses import replace

from kbexpand.kb.pending import Pending, redirect_ends, with_labels_in_place
from kbexpand.kb.succession import set_aside
from kbexpand.store.rows import ONLINE, Row
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change
from kbexpand.store.view import Address


def earlier_labels(snapshot: Snapshot) -> list[Address]:
    """Return the labels that are still of an earlier format."""
    found = []
    for number, part in snapshot.labelled_parts.items():
        rows = part.shard.labels.before_format_4
        found += [Address(number, row) for row in rows[part.current[rows]].tolist()]
    return found


def upgrade_labels(snapshot: Snapshot) -> Change:
    """Give each earlier label its `namesakes`, and set aside the labels of deleted entities.

    It is not known which entities were there when a null label was taught, so it rules out today's. Earlier
    releases kept the labels of a deleted entity, for whatever took its id next.
    """
    rows = snapshot.read(earlier_labels(snapshot))
    ends = redirect_ends(snapshot, {}, {row.target for row in rows if row.target})
    aside = {
        row.id: set_aside(snapshot, row).id
        for row in snapshot.get(ends.values()).values()
        if row.source == ONLINE and row.entity is None
    }
    upgraded: dict[str, Row] = {}
    moved = Pending()
    for row in rows:
        assert row.label is not None
        namesakes = [] if row.label.entity else snapshot.namesake_ids(row.label.surface)
        label = row.label.model_copy(update={"namesakes": namesakes})
        upgraded[row.id] = replace(row, label=label)
        if label.entity and ends[label.entity] in aside:
            label.entity = aside[ends[label.entity]]
            moved[row.id] = upgraded[row.id]
    # No entity changes, so nothing needs encoding.
    pending = upgraded | with_labels_in_place(snapshot, moved)
    return Change([row for row in pending.values() if row], [id_ for id_, row in pending.items() if not row])
