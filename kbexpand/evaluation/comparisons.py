"""The paper's comparisons.

B′ alone against B‴, each encoder against both, and the unseen against the prior.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from kbexpand.evaluation.metrics import accuracy
from kbexpand.evaluation.outcomes import outcomes
from kbexpand.model.base import Model
from kbexpand.records.core import Document
from kbexpand.store.view import RowAddress, View


class _OneEncoder(View):
    """Rows that have both estimates use this one in place of the other."""

    def __init__(self, view: View, kept: int) -> None:
        super().__init__(view.parts)
        self._kept = kept

    def vectors(self, addresses: Iterable[RowAddress]) -> np.ndarray:
        pairs = super().vectors(addresses)
        both = np.all(pairs.any(axis=2), axis=1)
        pairs[both] = pairs[both, self._kept, None]
        return pairs


def variant(model: Model, **method: object) -> Model:
    """Return a model that shares the weights, with these settings of its method changed."""
    changed = copy.copy(model)
    changed.config = model.config.model_copy(update={"method": model.config.method.model_copy(update=method)})
    return changed


def _variants(model: Model, view: View) -> Iterator[tuple[str, Model, View]]:
    yield "B′ alone", model, view.only(lambda shard: shard.with_fact("static", [True]))
    yield "B‴, description encoder", model, _OneEncoder(view, 0)
    yield "B‴, hyperlink encoder", model, _OneEncoder(view, 1)
    yield "B‴, mean of both", variant(model, ensemble="mean"), view
    yield "B‴, both by evidence", variant(model, ensemble="evidence"), view


def compare(model: Model, view: View, documents: Sequence[Document]) -> dict[str, dict[str, Any]]:
    """Return the accuracy on all mentions and on those of unseen entities, by matrix and way of scoring."""
    scorings = {
        "B m": variant(model, scorer=False),
        **({"scorer": model} if model.config.method.scorer else {}),
    }
    table: dict[str, dict[str, Any]] = {}
    for scoring, base in scorings.items():
        for matrix, varied, rows in _variants(base, view):
            found = list(outcomes(varied, rows, documents, truth=view))
            unseen = [outcome for outcome in found if outcome.in_kb and not outcome.seen]
            table.setdefault(matrix, {})[scoring] = {"all": accuracy(found), "unseen": accuracy(unseen)}
    return table
