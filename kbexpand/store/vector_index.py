"""A shard's FAISS index of B‴ under inner product: exact while small, and quantised when large."""

import math

import faiss
import numpy as np

from kbexpand.store.rows import combine

_QUERIES_WORTH_DECODING = 12
"""From this many on, decoding the rows once for a matrix product beats scanning their codes for each."""
_LISTS, _PROBED = 4.0, 0.25
"""The inverted lists of a quantised index, and those that a query reads, over the root of its rows."""
_RESCORED = 100
"""The best by their codes that are scored again from their vectors."""
_FEW = 4096
"""Where a filter leaves this few rows, they are all scored."""
_BLOCK = 20_000

Hits = tuple[np.ndarray, np.ndarray]
"""Scores [queries, n] that include the best, and their rows. -1 is no row."""


def exact_index(vectors: np.ndarray) -> faiss.Index:
    """`vectors` are a shard's: [rows, 2, width]."""
    kind = faiss.ScalarQuantizer.QT_fp16
    index = faiss.IndexScalarQuantizer(vectors.shape[2], kind, faiss.METRIC_INNER_PRODUCT)
    index.add(combine(vectors))
    return index


def quantised_index(vectors: np.ndarray) -> faiss.Index:
    rows, _, width = vectors.shape
    lists = max(1, min(round(_LISTS * math.sqrt(rows)), rows // 40))
    index = faiss.index_factory(width, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    if faiss.get_num_gpus():
        index.clustering_index = faiss.index_cpu_to_all_gpus(faiss.IndexFlatIP(width))
    index.train(combine(vectors[:: max(1, rows // (40 * lists))]))
    for start in range(0, rows, _BLOCK):
        index.add(combine(vectors[start : start + _BLOCK]))
    return index


class Search:
    """Of some of a shard's rows."""

    def __init__(self, index: faiss.Index, vectors: np.ndarray, live: np.ndarray) -> None:
        self._index, self._vectors, self._live = index, vectors, live
        self._count = int(np.count_nonzero(live))
        self._bitmap = np.packbits(live, bitorder="little")  # The selector does not own it.
        self._selector = None if self._count == len(live) else faiss.IDSelectorBitmap(self._bitmap)

    def __call__(self, queries: np.ndarray, count: int) -> Hits:
        if isinstance(self._index, faiss.IndexIVF):
            if self._count > _FEW:
                return self._approximate(queries, count)
            rows = np.flatnonzero(self._live)
            return queries @ combine(self._vectors[rows]).T, rows
        if len(queries) >= _QUERIES_WORTH_DECODING:
            return queries @ self._index.reconstruct_n()[self._live].T, np.flatnonzero(self._live)
        return self._index.search(queries, count, params=faiss.SearchParameters(sel=self._selector))

    def _approximate(self, queries: np.ndarray, count: int) -> Hits:
        # The fewer rows a filter leaves, the more lists it takes to meet as many.
        probed = math.ceil(_PROBED * math.sqrt(len(self._live)) * len(self._live) / self._count)
        settings = faiss.SearchParametersIVF(sel=self._selector, nprobe=min(probed, self._index.nlist))
        _, rows = self._index.search(queries, max(_RESCORED, 2 * count), params=settings)
        scores = np.array([combine(self._vectors[own]) @ q for own, q in zip(rows, queries, strict=True)])
        return np.where(rows < 0, -np.inf, scores).astype(np.float32), rows
