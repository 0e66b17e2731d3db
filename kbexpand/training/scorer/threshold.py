"""Choosing the probability from which a first candidate is linked."""

import numpy as np

from kbexpand.model.scorer.network import Scorer
from kbexpand.training.scorer.examples import Examples

_THRESHOLDS = np.arange(0.05, 0.96, 0.01).round(2)


def best_threshold(scorer: Scorer, examples: Examples, folds: np.ndarray, beta: float) -> float:
    """Return the threshold with the best F-measure, in which recall weighs `beta` times precision.

    Each mention is scored by the one network that never saw its fold.
    """
    scores = np.zeros(len(examples))
    right = np.zeros(len(examples), bool)
    for fold in range(len(scorer.members)):
        mentions = np.flatnonzero(folds == fold).tolist()
        tables = [examples.features[examples.rows(mention)] for mention in mentions]
        for mention, probabilities in zip(mentions, scorer.member(fold).probabilities(tables), strict=True):
            first = probabilities[:-1].argmax()
            scores[mention] = probabilities[first]
            right[mention] = examples.right[examples.firsts[mention] + first]
    linked = scores >= _THRESHOLDS[:, None]
    hits = (linked & right) @ examples.weights
    measures = hits / (linked @ examples.weights + beta**2 * (examples.has_answer @ examples.weights))
    return float(_THRESHOLDS[measures.argmax()])
