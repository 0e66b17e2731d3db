"""Finding a shard's rows by an exact text: an id, or an attribute's value."""

import json
from collections.abc import Iterable

import numpy as np
from pydantic import JsonValue

from kbexpand.store.arrays import ranges
from kbexpand.store.rows import hash64


def build_hash_index(entries: Iterable[tuple[str, int]]) -> np.ndarray:
    """Return [2, entries]: the texts' hashes in order, and the row of each."""
    pairs = np.array(sorted((hash64(text), row) for text, row in entries), np.int64)
    return np.ascontiguousarray(pairs.reshape(-1, 2).T)


def join_hash_indexes(indexes: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return one index for many. Each comes with the new number of each row, or -1 to leave it out."""
    joined = np.concatenate([np.stack([index[0], moves[index[1]]]) for index, moves in indexes], axis=1)
    joined = joined[:, joined[1] >= 0]
    return np.ascontiguousarray(joined[:, joined[0].argsort(kind="stable")])


def look_up(index: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each entry with one of `hashes`, the place of that hash among them and the entry's row."""
    firsts = index[0].searchsorted(hashes)
    counts = index[0].searchsorted(hashes, side="right") - firsts
    return np.repeat(np.arange(len(hashes)), counts), index[1, ranges(firsts, counts)]


def attribute_texts(name: str, value: JsonValue) -> list[str]:
    """Return an attribute as filters compare it: as text in any letter case, and a list by each member."""
    members = value if isinstance(value, list) else [value]
    texts = (m if isinstance(m, str) else json.dumps(m, sort_keys=True).removesuffix(".0") for m in members)
    return [f"{name}\0{text.strip()}".casefold() for text in texts]
