"""A FAISS index under inner product: exact while small, and quantised when large.

A shard has two, one of its entities' embeddings and one of its names'.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import faiss
import numpy as np

from kbexpand.records.errors import Damaged

_QUERIES_WORTH_DECODING = 12
"""From this many on, decoding the rows once for a matrix product beats scanning their codes for each."""
_LISTS = 4.0
"""The inverted lists of a quantised index, over the root of its rows."""
_PROBED = 768
"""The lists that a query reads, in all shards together, so that its cost does not grow with their number.

Mentions lie off the rows' clusters, so half as many miss 4% of the best.
"""
_LIST_ROWS = 250
"""Those of a list in a shard of a million. Where lists are longer, a query reads fewer, and no more rows."""
_SPARE = 60
"""Beyond those asked for, this many more of the best by their codes are scored again from their vectors."""
_FEW = 2048
"""Where a filter leaves this few rows, they are all scored."""
_BLOCK = 20_000
_DECODED = 2**14
_RESCORED = 512
"""Rows that are read at once: to build an index, to scan one, and to score them again.

On the default bases a scan's block stays under 32 MB, beyond which glibc maps fresh pages for each.
"""

# FAISS multiplies matrices from so many numbers of queries on. For one thread, its 128,000 is far too late.
faiss.cvar.distance_compute_blas_threshold = 4096

Hits = tuple[np.ndarray, np.ndarray]
"""Scores [queries, n] that include the best, and their rows. -1 is no row."""


@dataclass(frozen=True)
class Embeddings:
    """Embeddings as a shard stores them, and how to read some as [n, width] in single precision."""

    label: str
    """What the index's files are named after."""
    stored: np.ndarray
    decode: Callable[[np.ndarray], np.ndarray]

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.decode(self.stored[rows])

    def blocks(self, step: int = 1) -> Iterator[np.ndarray]:
        """Yield every `step`th of them, a block at a time."""
        return (self[at : at + _BLOCK * step : step] for at in range(0, len(self), _BLOCK * step))


class Allowed:
    """The rows that a search may return."""

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = mask
        self.count = int(np.count_nonzero(mask))
        self._bitmap = np.packbits(mask, bitorder="little")  # The selector does not own it.
        self.selector = None if self.count == len(mask) else faiss.IDSelectorBitmap(self._bitmap)


class ExactIndex:
    """Every row in half precision, all of which a search scans."""

    def __init__(self, index: faiss.Index, label: str) -> None:
        self._index = index
        self._label = label

    @classmethod
    def build(cls, embeddings: Embeddings) -> "ExactIndex":
        """Return the index of these embeddings."""
        kind = faiss.ScalarQuantizer.QT_fp16
        index = faiss.IndexScalarQuantizer(embeddings.stored.shape[-1], kind, faiss.METRIC_INNER_PRODUCT)
        for block in embeddings.blocks():
            index.add(block)
        return cls(index, embeddings.label)

    @classmethod
    def load(cls, folder: Path, label: str) -> "ExactIndex":
        """Map a saved index."""
        return cls(faiss.read_index(str(folder / f"{label}.faiss"), faiss.IO_FLAG_MMAP_IFC), label)

    def save(self, folder: Path) -> None:
        """Write it into a shard's folder."""
        faiss.write_index(self._index, str(folder / f"{self._label}.faiss"))

    def search(self, queries: np.ndarray, count: int, allowed: Allowed) -> Iterator[Hits]:
        """Yield hits, among which are the `count` best for each query."""
        if len(queries) < _QUERIES_WORTH_DECODING:
            yield self._index.search(queries, count, params=faiss.SearchParameters(sel=allowed.selector))
            return
        for start in range(0, self._index.ntotal, _DECODED):
            mask = allowed.mask[start : start + _DECODED]
            numbers = start + np.flatnonzero(mask)
            most = min(count, len(numbers))
            if most:
                rows = self._index.reconstruct_n(start, len(mask))
                kept = rows if mask.all() else rows[mask]
                scores, best = faiss.knn(queries, kept, most, faiss.METRIC_INNER_PRODUCT)
                yield scores, numbers[best]


class _Cone:
    """Some encoders' rows all point one way. A query's long reach that way would magnify the codes' errors.

    So rows are centred and rescaled along their mean, and queries shrunk as much. No ranking changes.
    """

    def __init__(self, moments: np.ndarray) -> None:
        """`moments` is [2, width]: the rows' mean and variance."""
        self.mean, variance = moments
        self._axis = self.mean / max(np.linalg.norm(self.mean), 1e-9)
        self._stretch = math.sqrt(1 + self.mean @ self.mean / max(variance.sum(), 1e-6))

    def rows(self, rows: np.ndarray) -> np.ndarray:
        return self._scaled(rows - self.mean, self._stretch)

    def queries(self, queries: np.ndarray) -> np.ndarray:
        return self._scaled(queries, 1 / self._stretch)

    def _scaled(self, vectors: np.ndarray, factor: float) -> np.ndarray:
        return vectors + np.outer((factor - 1) * np.einsum("nw,w->n", vectors, self._axis), self._axis)


class QuantisedIndex:
    """Inverted lists with two bits for each dimension, which FAISS scans five times as fast as bytes.

    It cannot map such lists, so each process reads them at its first search.
    """

    def __init__(self, folder: Path, embeddings: Embeddings) -> None:
        self._folder = folder
        self._embeddings = embeddings
        self._cone = _Cone(np.load(folder / f"{embeddings.label}-cone.npy"))
        # A mapping outlasts the folder's removal.
        self._file = np.memmap(_lists_file(folder, embeddings), mode="r")

    @classmethod
    def write(cls, folder: Path, embeddings: Embeddings) -> None:
        """Train an index of these embeddings, and save it."""
        rows = len(embeddings)
        width = embeddings.stored.shape[-1]
        lists = max(1, min(round(_LISTS * math.sqrt(rows)), rows // 40))
        parts = width if width % 2 else width // 2
        index = faiss.index_factory(width, f"IVF{lists},PQ{parts}x4fs", faiss.METRIC_INNER_PRODUCT)
        first = embeddings[:: max(1, rows // _BLOCK)]
        moments = np.array([first.mean(axis=0), first.var(axis=0)])
        np.save(folder / f"{embeddings.label}-cone.npy", moments)
        cone = _Cone(moments)
        sample = embeddings.blocks(step=max(1, rows // (40 * lists)))
        _train(index, np.concatenate([cone.rows(block) for block in sample]))
        for block in embeddings.blocks():
            index.add(cone.rows(block))
        faiss.write_index(index, str(_lists_file(folder, embeddings)))

    @cached_property
    def _index(self) -> faiss.IndexIVF:
        try:
            return faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(self._file), len(self._file)))
        except RuntimeError:
            raise Damaged(f"the shard {self._folder} is damaged. Run `kbexpand repair`.") from None

    def search(self, queries: np.ndarray, count: int, allowed: Allowed, share: float) -> Iterator[Hits]:
        """Yield hits with rough scores. `share` is its part of all the quantised rows, and so of the work."""
        if allowed.count <= _FEW:
            rows = np.flatnonzero(allowed.mask)
            yield queries @ self._embeddings[rows].T, rows
            return
        # The fewer rows a filter leaves, the more lists it takes to meet as many.
        wanted_rows = share * _PROBED * min(len(allowed.mask), _LIST_ROWS * self._index.nlist)
        probed = max(1, int(wanted_rows / allowed.count))
        settings = faiss.SearchParametersIVF(sel=allowed.selector, nprobe=min(probed, self._index.nlist))
        most = count + int(share * _SPARE)
        scores, rows = self._index.search(self._cone.queries(queries), most, params=settings)
        yield np.where(rows < 0, -np.inf, scores + queries @ self._cone.mean[:, None]), rows

    def scores(self, queries: np.ndarray, asked: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the exact product of each of `rows` with the query whose number is beside it in `asked`."""
        blocks = (slice(start, start + _RESCORED) for start in range(0, max(1, len(rows)), _RESCORED))
        return np.concatenate([np.vecdot(self._embeddings[rows[at]], queries[asked[at]]) for at in blocks])


VectorIndex = ExactIndex | QuantisedIndex


def load_index(folder: Path, embeddings: Embeddings) -> VectorIndex:
    """Return the index of these embeddings that a shard has saved."""
    if _lists_file(folder, embeddings).exists():
        return QuantisedIndex(folder, embeddings)
    return ExactIndex.load(folder, embeddings.label)


def _train(index: faiss.IndexIVF, sample: np.ndarray) -> None:
    """Find the centres of the lists, on the GPUs if FAISS has any."""
    if faiss.get_num_gpus():
        clustering = faiss.index_cpu_to_all_gpus(faiss.IndexFlatIP(index.d))
        index.clustering_index = clustering
        clustering.thisown = True  # The assignment leaves it to the index, which never frees it.
    index.train(sample)
    index.clustering_index = None


def _lists_file(folder: Path, embeddings: Embeddings) -> Path:
    return folder / f"{embeddings.label}-lists.faiss"


def search_parts(
    indexes: Mapping[int, tuple[VectorIndex, Allowed]], queries: np.ndarray, count: int
) -> np.ndarray:
    """Return [queries, count]: the best rows of all these indexes, as `number << 32 | row`, and then -1."""
    if not len(queries):
        return np.empty((0, count), np.int64)
    best = faiss.ResultHeap(len(queries), count, keep_max=True)
    quantised = {}
    for number, (index, allowed) in indexes.items():
        if not allowed.count:
            continue
        if isinstance(index, QuantisedIndex):
            quantised[number] = index, allowed
        else:
            _add(best, number, index.search(queries, count, allowed))
    if quantised:
        rough = faiss.ResultHeap(len(queries), count + _SPARE, keep_max=True)
        total = sum(allowed.count for _, allowed in quantised.values())
        for number, (index, allowed) in quantised.items():
            _add(rough, number, index.search(queries, count, allowed, allowed.count / total))
        rough.finalize()
        for number, (index, _) in quantised.items():
            hits = np.nonzero(number == rough.I >> 32)
            rough.D[hits] = index.scores(queries, hits[0], rough.I[hits] & 0xFFFFFFFF)
        best.add_result(rough.D, rough.I)
    best.finalize()
    return best.I


def _add(heap: faiss.ResultHeap, number: int, hits: Iterator[Hits]) -> None:
    for scores, rows in hits:
        heap.add_result_subset(np.arange(len(scores)), scores, np.where(rows < 0, -1, number << 32 | rows))
