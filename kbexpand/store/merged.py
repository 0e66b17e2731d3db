"""A shard that stands for many fragments, so that a look-up asks a few indexes however large the table is."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from kbexpand.store.arrays import save_joined
from kbexpand.store.hash_index import join_hash_indexes
from kbexpand.store.name_index import NameIndex
from kbexpand.store.name_table import NameTable
from kbexpand.store.shard import Shard, entity_embeddings, save_facts
from kbexpand.store.shard_folders import (
    UNREADABLE,
    ShardFolders,
    is_intact,
    sealed_folder,
    unreadable,
    was_found_intact,
)
from kbexpand.store.vector_index import QuantisedIndex
from kbexpand.store.word_index import WordIndex

log = logging.getLogger(__name__)

_MANIFEST = "merged.json"

Piece = tuple[Shard, slice]
"""A fragment's rows in the shard that now holds them."""


@dataclass(frozen=True, eq=False)
class Merged:
    """A merged shard, and the fragments that it stands for."""

    shard: Shard
    starts: dict[str, int]
    """The first row of each fragment, by the fragment's name."""

    @classmethod
    def load(cls, shards: ShardFolders, folder: Path, thorough: bool) -> "Merged | None":
        """Return it, or None if it is gone or damaged. A whole one that cannot be read raises `Unavailable`.

        With `thorough` its files are read through, even if they were found whole a short while ago.
        """
        shards.fetch(folder)
        check = is_intact if thorough else was_found_intact
        if check(folder):
            try:
                members = json.loads((folder / _MANIFEST).read_bytes())["fragments"]
                return cls(Shard.load(folder), {name: start for _, name, start in members})
            except UNREADABLE as error:
                if is_intact(folder):  # FAISS and marisa-trie do not say why they failed.
                    raise unreadable(folder, error) from error
        if folder in shards.merged(fresh=True):
            log.warning("The shard %s is damaged, so it is not used. Run `kbexpand repair`.", folder)
        return None


def write_merged(shards: ShardFolders, pieces: dict[int, Piece], names: dict[int, str]) -> None:
    """Join these fragments' pieces into a folder that appears whole. It holds one index at a time."""
    spans = list(pieces.values())
    starts = np.cumsum([0, *(rows.stop - rows.start for _, rows in spans)]).tolist()
    members = [(number, names[number], start) for number, start in zip(pieces, starts, strict=False)]
    # For each shard, the new number of each of its rows, or -1.
    moves = {shard: np.full(len(shard.facts), -1) for shard, _ in spans}
    for (shard, rows), start, end in zip(spans, starts, starts[1:], strict=False):
        moves[shard][rows] = np.arange(start, end)
    name = hashlib.sha256(json.dumps(members).encode()).hexdigest()[:20]
    folder = shards.merged_root / name
    with sealed_folder(folder) as draft:
        save_facts(pa.concat_batches([shard.facts[rows] for shard, rows in spans]), draft)
        np.save(draft / "ids.npy", join_hash_indexes((s.ids, to) for s, to in moves.items()))
        np.save(draft / "attributes.npy", join_hash_indexes((s.attributes, to) for s, to in moves.items()))
        NameIndex.join((s.names, to) for s, to in moves.items()).save(draft / "names.marisa")
        WordIndex.join([(shard.words, rows) for shard, rows in spans]).save(draft)
        NameTable.write_joined(draft, [(shard.name_table, rows) for shard, rows in spans])
        vectors = save_joined(draft / "vectors.npy", [shard.vectors[rows] for shard, rows in spans])
        QuantisedIndex.write(draft, entity_embeddings(vectors))
        (draft / _MANIFEST).write_text(json.dumps({"fragments": members}))
    shards.share(folder)
