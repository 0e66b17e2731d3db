"""Entity linking whose knowledge base grows while it serves."""

from typing import TYPE_CHECKING, Any

from kbexpand.errors import InputError
from kbexpand.geojson import to_geojson
from kbexpand.records import Document, Entity, Link, Location, Mention, Sentence

if TYPE_CHECKING:
    from kbexpand.api import KnowledgeBase

__all__ = [
    "Document",
    "Entity",
    "InputError",
    "KnowledgeBase",
    "Link",
    "Location",
    "Mention",
    "Sentence",
    "to_geojson",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` and `kbexpand.model` load neither torch nor the store.
    if name == "KnowledgeBase":
        from kbexpand.api import KnowledgeBase

        return KnowledgeBase
    raise AttributeError(f"module 'kbexpand' has no attribute {name!r}")
