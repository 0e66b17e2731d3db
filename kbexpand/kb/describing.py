"""Describing what a knowledge base holds. It imports no torch, so that commands start quickly."""

from typing import Any

from kbexpand.model.manifest import MODEL
from kbexpand.store.rows import Row
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store


def describe_kb(store: Store, snapshot: Snapshot) -> dict[str, Any]:
    sources = snapshot.entities("source")["source"].value_counts().to_pylist()
    manifest = MODEL.read(store.model_folder(snapshot.model_id))
    return {
        "entities": len(snapshot),
        "version": snapshot.version,
        "sources": dict(sorted((source["values"], source["counts"]) for source in sources)),
        "model": {
            "base": manifest["config"]["base"],
            "trained": manifest["config"]["trained"],
            "fingerprint": manifest["fingerprint"],
        },
    }


def describe_edits(row: Row) -> dict[str, Any]:
    """An entity's edits beside what lies under them."""
    layers = row.layered
    return {
        "id": row.id,
        "source": row.source,
        "edits": layers.edits.as_request(),
        "imported": layers.imported and layers.imported.model_dump(exclude_defaults=True),
        "merged": [entity.id for entity in layers.merged],
    }
