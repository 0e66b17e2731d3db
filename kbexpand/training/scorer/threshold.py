"""Choosing the probability from which a first candidate is linked."""

import numpy as np

from kbexpand.linking.score import odds
from kbexpand.model.scorer.network import Scorer
from kbexpand.training.scorer.examples import Examples

_THRESHOLDS = np.arange(0.05, 0.96, 0.01).round(2)


def least_threshold(scorer: Scorer, examples: Examples, folds: np.ndarray, most_absent: float) -> float:
    """Return the least threshold at which at most this share of the mentions with no answer are linked.

    Each mention is scored by the one member that never saw its fold.
    """
    scores = np.zeros(len(examples))
    for fold in range(len(scorer.members)):
        mentions = np.flatnonzero(folds == fold).tolist()
        tables = [examples.features[examples.rows(mention)] for mention in mentions]
        scores[mentions] = [probabilities[:-1].max() for probabilities in odds(scorer.member(fold), tables)]
    weights = examples.weights * ~examples.has_answer
    too_many = (scores >= _THRESHOLDS[:-1, None]) @ weights > most_absent * weights.sum()
    return float(_THRESHOLDS[too_many.sum()])
