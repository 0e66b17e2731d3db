"""MUC, B³, CEAF-e and their mean, the CoNLL score, summed over documents as the reference scorer does."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment

Clustering = Mapping[Hashable, Hashable]
"""Each mention's cluster."""


def without_singletons(clustering: Clustering) -> Clustering:
    """Return the clustering without the clusters of one mention."""
    sizes = Counter(clustering.values())
    return {mention: cluster for mention, cluster in clustering.items() if sizes[cluster] > 1}


def coreference_scores(documents: Iterable[tuple[Clustering, Clustering]]) -> dict[str, float]:
    """F1 by each measure, from each document's right clustering and its proposed one."""
    totals = sum((_counts(right, proposed) for right, proposed in documents), np.zeros((3, 2, 2)))
    recall, precision = (totals[..., 0] / totals[..., 1].clip(min=1)).T
    scores = 2 * recall * precision / (recall + precision).clip(min=1e-12)
    return dict(zip(("muc", "b_cubed", "ceaf_e", "conll"), [*scores.tolist(), scores.mean()], strict=True))


def _counts(right: Clustering, proposed: Clustering) -> np.ndarray:
    """[measures, recall and precision, numerator and denominator]."""
    first = Counter(right.values())
    second = Counter(proposed.values())
    rows, columns = ({cluster: n for n, cluster in enumerate(sizes)} for sizes in (first, second))
    shared = np.zeros((len(rows), len(columns)))
    for mention in right.keys() & proposed.keys():
        shared[rows[right[mention]], columns[proposed[mention]]] += 1
    sizes = np.array(list(first.values()), float), np.array(list(second.values()), float)
    likeness = 2 * shared / (sizes[0][:, None] + sizes[1])
    aligned = likeness[linear_sum_assignment(likeness, maximize=True)].sum()
    kept_links = (shared - 1).clip(min=0).sum()
    squares = (shared**2).sum(axis=1), (shared**2).sum(axis=0)
    return np.array(
        [
            [[kept_links, (size - 1).sum()] for size in sizes],
            [[(square / size).sum(), size.sum()] for square, size in zip(squares, sizes, strict=True)],
            [[aligned, len(size)] for size in sizes],
        ]
    )
