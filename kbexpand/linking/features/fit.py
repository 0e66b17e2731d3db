"""The paper's score `B‴ m`, where the ED model is an adapter that has learned which entity fits a slot."""

from collections.abc import Sequence

import numpy as np

from kbexpand.linking.features.pairs import Columns, Pairs
from kbexpand.linking.features.shared_words import DocumentWords
from kbexpand.linking.retrieve.candidates import estimates
from kbexpand.model.base import Model

FIT_FEATURES = ("fitted", "fit_share", "fit", "fit_description", "fit_everywhere")
_LOGITS = 8.0
"""About the largest that is common."""


def fit_features(model: Model, pairs: Pairs, texts: Sequence[DocumentWords]) -> Columns:
    """For each cell. Those of a mention that no adapter read are zeros."""
    slots = [
        text.reading.slots.adapted[query.mentions] for query, text in zip(pairs.queries, texts, strict=True)
    ]
    fitted = np.any(np.concatenate(slots), axis=1)[pairs.cell_mention]
    if not fitted.any() or not model.adapter:
        return {}
    rows = model.adapter.entity_rows(*estimates(pairs.entities, model.config.method))
    logits = []
    for own, entities in zip(slots, np.split(pairs.entity, pairs.firsts[1:]), strict=True):
        whole, described = (rows[entities] @ own.T).transpose(1, 2, 0)
        logits.append([whole.ravel(), described.ravel(), np.tile(whole.mean(axis=0), len(own))])
    table = np.concatenate(logits, axis=1)
    odds = np.exp(table[0], dtype=float)  # The adapter was trained so that "none" has a logit of zero.
    shares = odds / (1 + np.bincount(pairs.cell_mention, odds))[pairs.cell_mention]
    return dict(zip(FIT_FEATURES, (fitted, fitted * shares, *(table / _LOGITS).clip(-2, 2)), strict=True))
