"""Entity linking whose knowledge base grows while it serves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kbexpand.errors import InputError

if TYPE_CHECKING:
    from kbexpand.api import KnowledgeBase
    from kbexpand.batch_linker import Linker
    from kbexpand.client import Client
    from kbexpand.geojson import to_geojson
    from kbexpand.records import Change, Document, Entity, Link, Location, Mention, Sentence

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
    "to_geojson",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` loads neither torch nor the store, and the networks only torch.
    if name not in __all__:
        raise AttributeError(f"module 'kbexpand' has no attribute {name!r}")
    modules = {"Client": "client", "KnowledgeBase": "api", "Linker": "batch_linker", "to_geojson": "geojson"}
    return getattr(import_module(f"kbexpand.{modules.get(name, 'records')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
