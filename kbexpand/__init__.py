"""Entity linking whose knowledge base grows while it serves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kbexpand.records.errors import InputError

if TYPE_CHECKING:
    from kbexpand.integrations.batch_linker import Linker
    from kbexpand.integrations.client import Client
    from kbexpand.integrations.frames import match
    from kbexpand.kb.api import KnowledgeBase
    from kbexpand.records.core import Change, Document, Entity, Link, Location, Mention, Sentence
    from kbexpand.records.geojson import to_geojson

__all__ = [
    "Change",
    "Client",
    "Document",
    "Entity",
    "InputError",
    "KnowledgeBase",
    "Link",
    "Linker",
    "Location",
    "Mention",
    "Sentence",
    "match",
    "to_geojson",
]
_MODULES = {
    "Client": "integrations.client",
    "KnowledgeBase": "kb.api",
    "Linker": "integrations.batch_linker",
    "match": "integrations.frames",
    "to_geojson": "records.geojson",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` loads neither torch nor the store, and the networks only torch.
    if name not in __all__:
        raise AttributeError(f"module 'kbexpand' has no attribute {name!r}")
    return getattr(import_module(f"kbexpand.{_MODULES.get(name, 'records.core')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
