"""The embeddings of names for a table of format 1 or 2, which does not keep them.

They are made when linking first needs them, and saved beside the shards for the processes that follow.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

import numpy as np

from kbexpand.store.name_table import NameEmbeddings, NameTable
from kbexpand.store.rows import to_codes
from kbexpand.store.shard_folders import UNREADABLE, ShardFolders, is_intact, sealed_folder
from kbexpand.store.snapshot import SAVED_SHARD_ROWS, Snapshot
from kbexpand.store.vector_index import QuantisedIndex

log = logging.getLogger(__name__)

_FOLDER = "name-vectors"
_BATCH = 10_000
_complete: WeakSet[NameTable] = WeakSet()
_completing = threading.Lock()

Embed = Callable[[Sequence[str]], np.ndarray]


def complete_embeddings(snapshot: Snapshot, home: Path, embed: Embed) -> None:
    """Give every name of this version its embedding. `home` is the store's folder on this machine."""
    if "names" in snapshot.dataset.schema.names:
        return
    with _completing:
        for number, part in snapshot.parts.items():
            table = part.shard.name_table
            if table in _complete:
                continue
            is_saved = len(part.current) >= SAVED_SHARD_ROWS
            folder = home / _FOLDER / snapshot.folders[number].name if is_saved else None
            table.embeddings = _saved(folder) or _made(table, embed, folder, part.shard.index)
            _complete.add(table)
            remove_unused_embeddings(snapshot, home, older_than=3600)


def remove_unused_embeddings(snapshot: Snapshot, home: Path, older_than: float) -> None:
    """Remove the saved embeddings that are so many seconds old, and belong to no shard of this version."""
    saved = ShardFolders(home / _FOLDER)
    used = {saved.root / folder.name for folder in snapshot.folders.values()}
    saved.remove(saved.older_than(older_than) - used)


def _saved(folder: Path | None) -> NameEmbeddings | None:
    with suppress(*UNREADABLE):
        if folder and is_intact(folder):
            return NameEmbeddings.load(folder)
    return None


def _made(table: NameTable, embed: Embed, folder: Path | None, entity_index: object) -> NameEmbeddings:
    missing = np.flatnonzero(~table.embeddings.codes.any(axis=1))
    if not len(missing):
        return table.embeddings
    if folder:
        log.info(
            "Embedding %s names, which an earlier release stored. This happens once.", f"{len(missing):,}"
        )
    codes = table.embeddings.codes.copy()
    for some in np.array_split(missing, 1 + len(missing) // _BATCH):
        codes[some] = to_codes(embed(table.texts["name"].take(some).to_pylist()))
    if folder:
        with suppress(OSError), sealed_folder(folder) as draft:  # A reader may have no right to write.
            NameEmbeddings.write(draft, [codes], quantise=isinstance(entity_index, QuantisedIndex))
    return _saved(folder) or NameEmbeddings.build(codes)
