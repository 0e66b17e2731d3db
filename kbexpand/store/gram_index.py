"""The spelling index of one shard: for each term of `text.grams`, the names that have it, and the reverse."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from kbexpand.store.arrays import load_array, ranges
from kbexpand.text.grams import terms

_FILES = ("terms", "term-starts", "postings", "term-counts", "held-terms", "held-starts")
_BLOCK = 50_000


@dataclass(frozen=True, eq=False)
class GramIndex:
    """Inverted lists of names by their terms, and each name's terms."""

    terms: np.ndarray
    """In order."""
    starts: np.ndarray
    postings: np.ndarray
    """The names that have `terms[n]` are `postings[starts[n] : starts[n + 1]]`."""
    sizes: np.ndarray
    """The number of terms in each name."""
    held: np.ndarray
    held_starts: np.ndarray
    """The terms of name `n` are the `sizes[n]` of `held` that begin at `held_starts[n]`."""

    @classmethod
    def build(cls, folded: pa.Array) -> "GramIndex":
        """Return the index of these folded names."""
        blocks = [np.empty(0, np.uint64)]
        sizes = np.zeros(len(folded), np.uint16)
        for start in range(0, len(folded), _BLOCK):
            some = folded[start : start + _BLOCK].to_pylist()
            names, hashes = terms(some)
            sizes[start : start + _BLOCK] = np.bincount(names, minlength=len(some))
            blocks.append(hashes.astype(np.uint64) << 32 | (names + start).astype(np.uint64))
        pairs = np.concatenate(blocks)
        del blocks
        held = (pairs >> 32).astype(np.uint32)
        held_starts = np.cumsum(sizes, dtype=np.int64) - sizes
        pairs.sort()
        names, hashes = pairs.view("<u4").reshape(-1, 2).T
        firsts = np.flatnonzero(np.diff(hashes, prepend=~hashes[:1]))
        starts = np.append(firsts, len(pairs))
        return cls(hashes[firsts], starts, names.astype(np.int32), sizes, held, held_starts)

    @classmethod
    def load(cls, folder: Path) -> "GramIndex":
        """Map a saved index."""
        return cls(*(load_array(folder / f"{name}.npy") for name in _FILES))

    def save(self, folder: Path) -> None:
        """Write it into a shard's folder."""
        for name, array in zip(_FILES, vars(self).values(), strict=True):
            np.save(folder / f"{name}.npy", array)

    def terms_of(self, names: np.ndarray) -> np.ndarray:
        """Return the terms of one name after another."""
        return self.held[ranges(self.held_starts[names], self.sizes[names].astype(np.int64))]

    def lists(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where each term's names begin in `postings`, and how many they are."""
        at = self.terms.searchsorted(hashes)
        is_held = self.terms.take(at, mode="clip") == hashes if len(self.terms) else False
        firsts = self.starts[at]
        return firsts, self.starts[at + is_held] - firsts
