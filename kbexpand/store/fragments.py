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
    deletion_file: int | None
    """Like the name, this is drawn at random. Numbers and counts recur once a backup is restored."""
    current: np.ndarray

    @classmethod
    def read(cls, fragment: lance.LanceFragment, known: "Fragment | None") -> "Fragment":
        metadata = fragment.metadata
        name, deletion_file = shard_name(metadata), metadata.deletion_file and metadata.deletion_file.id
        if known and (known.name, known.deletion_file) == (name, deletion_file):
            return known
        current = np.broadcast_to(True, metadata.physical_rows)
        if metadata.num_deletions:
            current = np.zeros(metadata.physical_rows, bool)
            current[addresses_in(fragment) & 0xFFFFFFFF] = True
        return cls(name, metadata.num_deletions, deletion_file, current)


def saved_shard(shelf: Shelf, folder: Path) -> Shard | None:
    """None if it is lost, damaged or unreadable. It is small enough to build again."""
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
