"""What becomes of labels, edits and merges when their entity leaves, or when another takes its id.

Each function returns rows that are yet to go through `with_labels_in_place`.
"""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace

from kbexpand.kb.pending import Pending
from kbexpand.records.core import Entity
from kbexpand.records.labels import LABEL_PREFIX
from kbexpand.records.layers import Layers
from kbexpand.store.rows import ONLINE, Redirect, Row, name_hashes
from kbexpand.store.snapshot import Snapshot


def deleted(snapshot: Snapshot, row: Row) -> Pending:
    """Mark an id as deleted, and leave nothing that names it for its next holder to inherit.

    An entity's labels and former ids go with it. What led through a redirect goes on to the same entity.
    """
    mark: Pending = {row.id: Row(row.id, ONLINE, None)}
    if row.redirect:
        return repointed(snapshot, snapshot.redirect_ends([row.id])) | mark
    return mark | {
        id_: None if id_.startswith(LABEL_PREFIX) else Row(id_, ONLINE, None)
        for id_ in snapshot.leading_to([row.id])
    }


def repointed(snapshot: Snapshot, moves: Mapping[str, str]) -> Pending:
    """Make the labels and redirects that name one of these ids name the id that it maps to."""
    pending = Pending()
    for row in snapshot.get(snapshot.pointing_at(moves)).values():
        target = moves[row.target or ""]
        if row.label:
            pending[row.id] = replace(row, label=row.label.model_copy(update={"entity": target}))
        elif row.redirect:
            pending[row.id] = replace(row, redirect=row.redirect.model_copy(update={"redirect": target}))
    return pending


def is_stranger(entity: Entity, source: str, waiting: Row) -> bool:
    """Tell whether an entity only takes the id of the one for which these layers wait.

    Within a file an id is one entity. Otherwise the two must share a name.
    """
    if source == waiting.source != ONLINE:
        return False
    former_names = waiting.layered.former_names
    return bool(former_names) and name_hashes(entity).isdisjoint(former_names)


def set_aside(snapshot: Snapshot, waiting: Row) -> Row:
    """Return waiting layers under a free id, so that a stranger can have theirs and nothing is lost."""
    ids = (f"{waiting.id} (former {number})" for number in itertools.count(1))
    free_id = next(id_ for id_ in ids if not snapshot.locate([id_]))
    return replace(waiting, id=free_id, source="" if waiting.source == ONLINE else waiting.source)


def survivors(snapshot: Snapshot, ids: Collection[str]) -> frozenset[str]:
    """Return those of these ids that another id redirects to."""
    pointers = snapshot.pointing_at(ids)
    return frozenset(target for id_, target in pointers.items() if not id_.startswith(LABEL_PREFIX))


def handed_over(survivor: Row, heir: Entity, source: str) -> dict[str, Row]:
    """Turn a merge round, since the survivor's file has dropped it while the other entity is still wanted.

    The two stay one entity, with its edits and labels, under the id of the heir.
    """
    layers = survivor.layered
    # The heir's earlier record keeps what edits and merges gave it. Its numbers must not count twice.
    merged = [
        entity.model_copy(update={"counts": {}, "popularity": None}) if entity.id == heir.id else entity
        for entity in filter(None, [layers.imported, *layers.merged])
    ]
    once = {entity.model_dump_json(): entity for entity in merged}
    heirs_row = Row(heir.id, source, None, layers=Layers(edits=layers.edits, merged=list(once.values())))
    redirect = Redirect(redirect=heir.id, source=survivor.source or ONLINE, dropped=True)
    return {
        heir.id: heirs_row.with_layers(imported=heir),
        survivor.id: Row(survivor.id, ONLINE, None, redirect=redirect),
    }


def handed_to_other_source(snapshot: Snapshot, survivor: Row) -> dict[str, Row]:
    """Turn round a merge into an entity that its file has dropped, if the other came from elsewhere.

    It returns nothing if there is no such merge. The import itself looks after the ids of the same file.
    """
    assert survivor.entity is not None
    redirects = [id_ for id_ in snapshot.leading_to([survivor.id]) if not id_.startswith(LABEL_PREFIX)]
    for id_, row in sorted(snapshot.get(redirects).items()):
        redirect = row.redirect
        if redirect and row.source == ONLINE and not redirect.dropped and redirect.source != survivor.source:
            records = {entity.id: entity for entity in survivor.layered.merged}
            # One that came through another merge has no separate record any more.
            unnumbered = survivor.entity.model_copy(update={"id": id_, "counts": {}, "popularity": None})
            return handed_over(survivor, records.get(id_, unnumbered), redirect.source or ONLINE)
    return {}


def still_listed(row: Row, entity: Entity, source: str, survivor: Row | None) -> dict[str, Row]:
    """Note that a file lists an id which stays merged into `survivor`, and add what that lacks of it."""
    assert row.redirect is not None
    rows = {row.id: replace(row, redirect=Redirect(redirect=row.redirect.redirect, source=source))}
    if row.redirect.dropped and survivor and survivor.entity:
        merged = survivor.layered.merged
        if all(other.id != row.id for other in merged):
            rows[survivor.id] = survivor.with_layers(merged=[*merged, entity])
    return rows
