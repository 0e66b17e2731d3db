"""Editing an entity, and merging one into another. Each is a layer over the row that was imported."""

from typing import Any

from pydantic_core import to_json

from kbexpand.kb.install import InstalledModel
from kbexpand.kb.pending import to_change, with_labels_in_place
from kbexpand.kb.writer import Guard, write
from kbexpand.records.core import Entity, parse
from kbexpand.records.errors import InputError
from kbexpand.records.layers import Edits, once_each, without
from kbexpand.records.options import Edit
from kbexpand.store.rows import ONLINE, Redirect, Row
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store


def edit(
    store: Store, installed: InstalledModel, entity_id: str, changes: Edit, guard: Guard | None = None
) -> int:
    """Change parts of an entity, and return the version. Raises KeyError if the entity is absent."""

    def change(snapshot: Snapshot) -> Change:
        row = stored(snapshot, entity_id)
        layers = row.layered
        unedited = layers.unedited
        assert unedited is not None
        edits = _with_changes(_withdrawn(layers.edits, changes.withdraw), changes, unedited)
        if to_json(edits) == to_json(layers.edits):  # Python holds 1 and True to be equal; JSON does not.
            return Change()
        return to_change(snapshot, installed, {row.id: row.with_layers(edits=edits)})

    return write(store, change, guard, ONLINE)


def _withdrawn(edits: Edits, names: list[str]) -> Edits:
    held = dict(edits)
    held["fields"] = {name: value for name, value in edits.fields.items() if name not in names}
    held["attributes"] = {k: value for k, value in edits.attributes.items() if f"attributes.{k}" not in names}
    return Edits(**{key: value for key, value in held.items() if key.rpartition("_")[2] not in names})


def _with_changes(edits: Edits, changes: Edit, unedited: Entity) -> Edits:
    """A value that the entity shows already is no edit, and neither is removing what only an edit added."""
    shown = edits.over(unedited).model_dump(include={"name", "description", "location", "attributes"})
    fields = {name: value for name, value in changes.fields.items() if value != shown[name]}
    attributes = edits.attributes | {
        name: value
        for name, value in changes.attributes.items()
        if to_json(value) != to_json(shown["attributes"].get(name))
    }
    update: dict[str, Any] = {
        "fields": edits.fields | fields,
        "attributes": {k: v for k, v in attributes.items() if v is not None or k in unedited.attributes},
    }
    for name in ("aliases", "sentences"):
        add = f"add_{name}"
        remove = f"remove_{name}"
        original = getattr(unedited, name)
        added = once_each(getattr(changes, add))
        removed = without(getattr(changes, remove), added)
        kept = without(getattr(edits, add), removed)
        new = without(added, original + kept)
        update[add] = kept + new if name == "aliases" else new + kept
        dropped = without(original, without(original, removed))
        update[remove] = once_each(without(getattr(edits, remove), added) + dropped)
    return Edits(**update)


def merge(store: Store, installed: InstalledModel, old_id: str, into_id: str) -> int:
    """Merge an entity into another, and return the version. Raises KeyError with the id that is absent."""
    if old_id == into_id:
        raise InputError(f"{old_id!r} cannot be merged into itself. Give two ids.")

    def change(snapshot: Snapshot) -> Change:
        old = stored(snapshot, old_id)
        into = stored(snapshot, into_id)
        if old.id == into.id:
            return Change()
        if old.id != old_id:
            raise InputError(f"{old_id!r} is already merged into {old.id!r}. Merge that id instead.")
        survivor = into.with_layers(merged=[*into.layered.merged, old.entity])
        assert survivor.entity is not None
        parse(Entity, survivor.entity.model_dump(), repr(into.id))  # A sum may be past its field's limit.
        redirect = Row(old.id, ONLINE, None, redirect=Redirect(redirect=into.id, source=old.source))
        pending = with_labels_in_place(snapshot, {into.id: survivor, old.id: redirect})
        return to_change(snapshot, installed, pending)

    return write(store, change, source=ONLINE)


def stored(snapshot: Snapshot, entity_id: str) -> Row:
    """Return the row of the entity that an id stands for, or raise KeyError."""
    row = snapshot.entity_row(entity_id)
    if row is None:
        raise KeyError(entity_id)
    return row
