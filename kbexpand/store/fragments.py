"""A fragment of the table as a reader knows it: which of its rows are current, and its own shard."""

import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import lance
import numpy as np

from kbexpand.store.shard import Shard
from kbexpand.store.shelf import SHARD_VERSION, UNREADABLE, Shelf, is_intact
from kbexpand.store.table import addresses_in

log = logging.getLogger(__name__)


def shard_name(fragment: lance.FragmentMetadata) -> str:
    """A shard is named after its fragment's data file, which is known before the commit."""
    # Lance's public `path` defines a class at each call, which is slow over hundreds of fragments.
    return f"{fragment.files[0]._path.removesuffix('.lance')}.v{SHARD_VERSION}"


@dataclass(frozen=True, eq=False)
class Fragment:
    name: str
    deletions: int
    current: np.ndarray

    @classmethod
    def read(cls, fragment: lance.LanceFragment, known: "Fragment | None") -> "Fragment":
        if known and known.deletions == fragment.num_deletions:
            return known
        metadata = fragment.metadata
        current = np.broadcast_to(True, metadata.physical_rows)
        if metadata.num_deletions:
            current = np.zeros(metadata.physical_rows, bool)
            current[addresses_in(fragment) & 0xFFFFFFFF] = True
        return cls(shard_name(metadata), metadata.num_deletions, current)


def saved_shard(shelf: Shelf, folder: Path) -> Shard | None:
    """None if it is lost or damaged."""
    shelf.fetch(folder)
    with suppress(*UNREADABLE):
        if is_intact(folder):
            return Shard.load(folder)
    return None


def rebuilt_shard(shelf: Shelf, folder: Path, build: Callable[[], Shard]) -> Shard:
    log.info("Rebuilding the shard %s", folder)
    shard = build()
    with suppress(*UNREADABLE):  # A reader may have no right to write.
        if not is_intact(folder):
            shutil.rmtree(folder, ignore_errors=True)
            shard.save(folder)
            shelf.share(folder)
        return saved_shard(shelf, folder) or shard
    return shard
