"""Rows that are about to be written: giving each the list of its labels, and its vectors."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from kbexpand.kb.install import InstalledModel
from kbexpand.records.core import Sentence
from kbexpand.records.labels import LABEL_PREFIX
from kbexpand.store.rows import ONLINE, Row, Vectors, redirect_of
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change

Pending = dict[str, Row | None]
"""By id, the row to write, or None to remove it."""

_LAG = 16
"""An entity's row lacks at most one label for so many that it holds."""


def with_labels_in_place(snapshot: Snapshot, pending: Pending) -> Pending:
    """Return these rows, and any others that must change so that each holds the labels that lead to it.

    Labels move when they are written or removed, and when a redirect is made or undone.
    """
    held = snapshot.get(pending)
    rerouted = [id_ for id_, row in pending.items() if redirect_of(held.get(id_)) != redirect_of(row)]
    before: dict[str, str | None] = dict(_labels(snapshot.leading_to(rerouted)))
    before |= {id_: row.label.entity for id_, row in held.items() if row.label}
    after = {id_: entity for id_, entity in before.items() if id_ not in pending}
    after |= {id_: row.label.entity for id_, row in pending.items() if row and row.label}
    was = _owners(snapshot, {}, before)
    becomes = _owners(snapshot, pending, after)
    moved = [id_ for id_ in {**was, **becomes} if id_ in pending or was.get(id_) != becomes.get(id_)]
    owners = sorted({owner_of[id_] for owner_of in (was, becomes) for id_ in moved if id_ in owner_of})
    held |= snapshot.get({*owners, *moved} - pending.keys())
    rows: Pending = {**held, **pending}

    kept = {id_: dict(held[id_].layered.taught) if id_ in held else {} for id_ in [*pending, *owners]}
    arriving: defaultdict[str, dict[str, Sentence | None]] = defaultdict(dict)
    must_change = set(pending)
    for id_ in moved:
        if id_ in was and id_ in kept[was[id_]]:
            del kept[was[id_]][id_]
            must_change.add(was[id_])
        row = rows[id_]
        if id_ in becomes and row and row.label:
            arriving[becomes[id_]][id_] = row.label.as_alias
            if becomes[id_] != row.label.entity:  # Only labels that name a row directly are found again.
                must_change.add(becomes[id_])

    lagging: defaultdict[str, list[str]] = defaultdict(list)
    for id_, owner in _labels(snapshot.pointing_at(owners)).items():
        if id_ not in kept[owner] and id_ not in rows:
            lagging[owner].append(id_)

    placed: Pending = {}
    for id_, taught in kept.items():
        # Writing the row again with each label would take disk that grows with the square of their number.
        if id_ not in must_change and len(arriving[id_]) + len(lagging[id_]) <= len(taught) // _LAG:
            continue
        late = {row.id: row.label.as_alias for row in snapshot.get(lagging[id_]).values() if row.label}
        row = rows.get(id_) or Row(id_, "", None)  # Labels wait in a row of no source for their entity.
        if not (row.label or row.redirect):
            row = row.with_layers(taught=taught | late | arriving[id_])
        placed[id_] = row if row.record or row.source == ONLINE else None
    return {id_: row for id_, row in placed.items() if row or id_ in held}


def _labels(pointers: Mapping[str, str]) -> dict[str, str]:
    return {id_: target for id_, target in pointers.items() if id_.startswith(LABEL_PREFIX)}


def _owners(snapshot: Snapshot, pending: Pending, labels: Mapping[str, str | None]) -> dict[str, str]:
    """For each label of an entity, the id at which its redirects end."""
    ends = snapshot.redirect_ends(set(filter(None, labels.values())), pending)
    return {id_: ends[entity] for id_, entity in labels.items() if entity}


def to_change(
    snapshot: Snapshot, installed: InstalledModel, pending: Pending, known: Mapping[str, Row] | None = None
) -> Change:
    """Return the change that writes these rows with their vectors. It loads the model only if need be.

    `known` has further rows of this model, whose vectors may serve.
    """
    held = snapshot.get(pending)
    ready = []
    wanted = []
    earlier: dict[str, Vectors] = {}
    for row in filter(None, pending.values()):
        others = [rows[row.id] for rows in (known or {}, held) if row.id in rows and not rows[row.id].damaged]
        if not (row.entity or row.label):
            ready.append(replace(row, vectors=Vectors()))
            continue
        same = [other for other in others if _read(other) == _read(row)]
        if same:
            ready.append(replace(row, vectors=same[0].vectors))
        else:
            wanted.append(row)
            earlier[row.id] = others[0].vectors if others else Vectors()
    if wanted:
        ready += installed.encoder(snapshot).encode_rows(wanted, earlier)
    return Change(ready, [id_ for id_, row in pending.items() if row is None])


def _read(row: Row) -> object:
    """What the encoders read of it."""
    if row.label:
        return row.label.label, row.label.opinion and row.label.opinion.name
    return row.with_labels().entity
