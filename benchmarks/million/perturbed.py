"""Ten million entities: the real ones, and others that are each made of two real ones.

They are indexed by the store's own code, but have no table and no descriptions.
"""

import math
from pathlib import Path

import numpy as np

from kbexpand import Entity
from kbexpand.store.merged import write_merged
from kbexpand.store.rows import Row, Vectors, combine, hash64, name_record, to_codes, unit
from kbexpand.store.shard import Shard
from kbexpand.store.shard_folders import shard_folders_of
from kbexpand.store.upkeep import MOST_MERGED
from kbexpand.store.view import Part, View

_SOURCE = "perturbed"
_PIECE = 50_000


def with_perturbed(real: View, work: Path, total: int = 10_000_000) -> View:
    """Return the view, filled up to `total` entities. The new shards are kept in `work` for the next run."""
    missing = total - len(real)
    count = math.ceil(missing / MOST_MERGED)
    parts = dict(real.parts)
    for number in range(count):
        shard = _merged(real, work / _SOURCE / str(number), math.ceil(missing / count), number)
        parts[max(parts) + 1] = Part(shard, np.ones(len(shard.facts), bool))
    return View(parts)


def _merged(real: View, folder: Path, rows: int, seed: int) -> Shard:
    shards = shard_folders_of(folder)
    if not shards.merged():
        draw = np.random.default_rng(seed)
        pieces = {}
        for part in real.parts.values():
            share = math.ceil(rows * part.searched.count / len(real))
            for start in range(0, share, _PIECE):
                pairs = draw.choice(np.flatnonzero(part.live), (2, min(_PIECE, share - start)))
                piece = _crossed(part.shard, pairs, f"{_SOURCE}:{seed}:{len(pieces)}")
                pieces[len(pieces)] = piece, slice(0, len(piece.facts))
        write_merged(shards, pieces, {number: str(number) for number in pieces})
    (merged,) = shards.merged(fresh=True)
    return Shard.load(merged)


def _crossed(shard: Shard, pairs: np.ndarray, prefix: str) -> Shard:
    """`pairs` is [2, n] rows. Each pair gives a crossed name, and the means of its vectors."""
    table = shard.name_table
    firsts, seconds = (shard.facts["name"].take(rows).to_pylist() for rows in pairs)
    codes = to_codes(sum(unit(table.embeddings.codes[table.starts[rows]]) for rows in pairs))
    parents = np.array([combine(shard.vectors[rows]) for rows in pairs])
    vectors = unit(parents.sum(axis=0)) * np.linalg.norm(parents, axis=2, keepdims=True).mean(axis=0)
    names = list(map(_crossed_name, firsts, seconds))
    records = np.empty((len(names), 1), name_record(codes.shape[1]))
    records["key"][:, 0] = list(map(hash64, names))
    records["code"][:, 0] = codes
    entities = [Entity(id=f"{prefix}:{number}", name=name) for number, name in enumerate(names)]
    rows = [
        Row(entity.id, _SOURCE, entity, Vectors(description=vector, names=record))
        for entity, vector, record in zip(entities, vectors, records, strict=True)
    ]
    return Shard.build(rows, codes.shape[1])


def _crossed_name(first: str, second: str) -> str:
    """The first half of one name's words and the last half of the other's, or of their letters if need be."""
    head = first.split()
    tail = second.split()
    if len(head) == 1 or len(tail) == 1:
        return first[: math.ceil(len(first) / 2)] + second[len(second) // 2 :]
    return " ".join(head[: len(head) // 2] + tail[len(tail) // 2 :])
