"""Describing what a knowledge base holds. It imports no torch, so that commands start quickly."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kbexpand.model.manifest import MODEL
from kbexpand.model.shipped import default_id
from kbexpand.records.core import Document
from kbexpand.records.labels import LABEL_PREFIX, Label
from kbexpand.records.layers import once_each
from kbexpand.store.rows import Row
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store


def describe_kb(store: Store, snapshot: Snapshot) -> dict[str, Any]:
    """Return what `kbexpand info` shows, but for the estimate, which needs the model."""
    sources = snapshot.entities("source")["source"].value_counts().to_pylist()
    manifest = MODEL.read(store.model_folder(snapshot.model_id))
    labels = {
        "count": len(snapshot.labels()),
        "model_labelled": len(snapshot.labels_with("by_model")),
        "estimate": None,
    }
    return {
        "entities": len(snapshot),
        "version": snapshot.version,
        "history": snapshot.history,
        "sources": dict(sorted((source["values"], source["counts"]) for source in sources)),
        "model": {
            "base": manifest["config"]["base"],
            "trained": manifest["config"]["trained"],
            "fingerprint": manifest["fingerprint"],
            # An untrained model always uses the weights that this release ships.
            "newer_default": manifest["config"]["trained"]
            and manifest["config"].get("default") != default_id(),
        },
    } | ({"labels": labels} if labels["count"] else {})


def describe_edits(row: Row) -> dict[str, Any]:
    """Return an entity's edits beside what lies under them."""
    layers = row.layered
    return {
        "id": row.id,
        "source": row.source,
        "edits": layers.edits.as_request(),
        "imported": layers.imported and layers.imported.model_dump(exclude_defaults=True),
        "merged": once_each(entity.id for entity in layers.merged if entity.id != row.id),
    }


def label_ids(snapshot: Snapshot, entity_id: str | None = None) -> list[str]:
    """Return the ids of all labels, or of one entity's, in order."""
    rows: Iterable[str]
    if entity_id is None:
        rows = snapshot.labels()
    else:
        address = snapshot.resolve([entity_id]).get(entity_id)
        rows = snapshot.leading_to([entity_id if address is None else snapshot.fact(address, "id")])
    return sorted(id_.removeprefix(LABEL_PREFIX) for id_ in rows if id_.startswith(LABEL_PREFIX))


def read_labels(snapshot: Snapshot, ids: Sequence[str]) -> list[Document]:
    """Return those of these labels that exist, each as a sentence with one mention."""
    row_ids = [LABEL_PREFIX + id_ for id_ in ids]
    held = {id_: row.label for id_, row in snapshot.get(row_ids).items() if row.label}
    labels = [held[id_] for id_ in row_ids if id_ in held]
    return [label.as_document() for label in with_survivors(snapshot, labels)]


def with_survivors(snapshot: Snapshot, labels: Sequence[Label]) -> list[Label]:
    """Return the labels with each merged id replaced by its survivor's."""
    found = snapshot.resolve({label.entity for label in labels if label.entity})
    survivors: Mapping[str | None, str] = {
        id_: snapshot.fact(address, "id") for id_, address in found.items()
    }
    return [
        label.model_copy(update={"entity": survivors.get(label.entity, label.entity)}) for label in labels
    ]
