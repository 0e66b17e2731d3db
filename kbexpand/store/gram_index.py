"""The spelling index of one shard: for each term of `text.grams`, the names that have it, and the reverse."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy  # It loads `scipy.sparse` on first use, which a command that searches nothing is spared.

from kbexpand.store.arrays import load_array, ranges
from kbexpand.text.grams import terms

_FILES = ("terms", "term-starts", "postings", "term-counts", "held-terms", "held-starts")
_BLOCK = 50_000


@dataclass(frozen=True, eq=False)
class GramIndex:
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
        blocks, sizes = [np.empty(0, np.uint64)], np.zeros(len(folded), np.uint16)
        for start in range(0, len(folded), _BLOCK):
            names, hashes = terms(some := folded[start : start + _BLOCK].to_pylist())
            sizes[start : start + _BLOCK] = np.bincount(names, minlength=len(some))
            blocks.append(hashes.astype(np.uint64) << 32 | (names + start).astype(np.uint64))
        pairs = np.concatenate(blocks)
        del blocks
        held, held_starts = (pairs >> 32).astype(np.uint32), np.cumsum(sizes, dtype=np.int64) - sizes
        pairs.sort()
        names, hashes = pairs.view("<u4").reshape(-1, 2).T
        firsts = np.flatnonzero(np.diff(hashes, prepend=~hashes[:1]))
        starts = np.append(firsts, len(pairs))
        return cls(hashes[firsts], starts, names.astype(np.int32), sizes, held, held_starts)

    @classmethod
    def load(cls, folder: Path) -> "GramIndex":
        return cls(*(load_array(folder / f"{name}.npy") for name in _FILES))

    def save(self, folder: Path) -> None:
        for name, array in zip(_FILES, vars(self).values(), strict=True):
            np.save(folder / f"{name}.npy", array)

    def terms_of(self, names: np.ndarray) -> np.ndarray:
        """Those of one name after another."""
        return self.held[ranges(self.held_starts[names], self.sizes[names].astype(np.int64))]

    def frequencies(self, hashes: np.ndarray) -> np.ndarray:
        """How many names have each of these terms."""
        return (
            self.starts[self.terms.searchsorted(hashes, "right")]
            - self.starts[self.terms.searchsorted(hashes)]
        )

    def names_by_term(self, hashes: np.ndarray) -> "scipy.sparse.csr_array":
        """[terms, names]: one over the root of the name's size, where it has the term."""
        firsts, counts = self.starts[self.terms.searchsorted(hashes)], self.frequencies(hashes)
        names = self.postings[ranges(firsts, counts)]
        weights = 1 / np.sqrt(self.sizes.take(names), dtype=np.float32)
        starts = np.append(0, counts.cumsum()).astype(names.dtype)  # Or SciPy would widen the names too.
        return scipy.sparse.csr_array((weights, names, starts), (len(hashes), len(self.sizes)))
