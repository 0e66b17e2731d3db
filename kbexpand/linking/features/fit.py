"""The paper's score `B‴ m`, where the ED model is an adapter that has learned which entity fits a slot."""

from collections.abc import Sequence

import numpy as np
import torch

from kbexpand.linking.features.pairs import Columns, Pairs
from kbexpand.linking.features.shared_words import DocumentWords
from kbexpand.linking.retrieve.candidates import estimates
from kbexpand.model.adapter import EDAdapter
from kbexpand.model.config import Method
from kbexpand.model.model import Model
from kbexpand.store.view import StoredEntity

FIT_FEATURES = ("fitted", "fit_share", "fit", "fit_description", "fit_everywhere")
_LOGITS = 8.0
"""About the largest that is common."""


@torch.no_grad()
def adapted_rows(adapter: EDAdapter, entities: Sequence[StoredEntity], method: Method) -> np.ndarray:
    """[entities, 2, width]: their rows of B‴, and those of their descriptions alone."""
    (pairs, shares), device = estimates(entities, method), adapter.mask.device
    rows = adapter.description(torch.from_numpy(pairs[:, 0]).float().to(device)).cpu().numpy()
    rows = np.stack([rows, rows], axis=1)
    if len(linked := np.flatnonzero(shares)):
        hyperlinks = adapter.hyperlink(torch.from_numpy(pairs[linked, 1]).float().to(device)).cpu().numpy()
        rows[linked, 0] += shares[linked, None] * (hyperlinks - rows[linked, 0])
    return rows


def fit_features(model: Model, pairs: Pairs, texts: Sequence[DocumentWords]) -> Columns:
    """For each cell. Those of a mention that no adapter read are zeros."""
    slots = [text.reading.adapted[query.mentions] for query, text in zip(pairs.queries, texts, strict=True)]
    fitted = np.any(np.concatenate(slots), axis=1)[pairs.cell_mention]
    if not fitted.any() or not model.adapter:
        return {}
    rows, logits = adapted_rows(model.adapter, pairs.entities, model.config.method), []
    for own, entities in zip(slots, np.split(pairs.entity, pairs.firsts[1:]), strict=True):
        whole, described = (rows[entities] @ own.T).transpose(1, 2, 0)
        logits.append([whole.ravel(), described.ravel(), np.tile(whole.mean(axis=0), len(own))])
    table = np.concatenate(logits, axis=1)
    odds = np.exp(table[0], dtype=float)  # The adapter was trained so that "none" has a logit of zero.
    shares = odds / (1 + np.bincount(pairs.cell_mention, odds))[pairs.cell_mention]
    return dict(zip(FIT_FEATURES, (fitted, fitted * shares, *(table / _LOGITS).clip(-2, 2)), strict=True))
