"""Pairing and weighing a table's columns, from a sample of its rows."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

from kbexpand.linking.columns.column import Catalogue
from kbexpand.linking.columns.comparison import Row, equal_weights, pairs_by_header
from kbexpand.linking.columns.estimation import estimate
from kbexpand.linking.columns.pairing import pairs_by_values
from kbexpand.linking.columns.records import ID, header_key, row_values
from kbexpand.linking.decode import Slot, weigh
from kbexpand.linking.filters import filtered
from kbexpand.linking.pipeline import prepare_documents
from kbexpand.linking.threads import single_threaded_blas
from kbexpand.model.base import Model
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.records.matching import MatchOptions, Weights
from kbexpand.sources.inputs.columns import column_key
from kbexpand.store.view import View

FITTED_ROWS, _PAIRED_ROWS = 1000, 100
"""The most rows from which the weights are estimated, and by whose values columns are paired."""
_FEWEST_ROWS = 30
"""With fewer rows, estimated weights do worse than equal ones."""


def sample_step(rows: int, most: int = FITTED_ROWS) -> int:
    """Return the step that samples a table evenly, since it may be sorted."""
    return max(1, math.ceil(rows / most))


@single_threaded_blas()
def fit(model: Model, view: View, documents: Sequence[Document], options: MatchOptions) -> Weights:
    """Return the pairing and the weights for a table, of which these documents are a sample."""
    view = filtered(view, options)
    catalogue = Catalogue.of(view)
    rows = [row_values(m.cells or {}) for document in documents for m in document.mentions or ()]
    # A column that the user names may be empty throughout the sample.
    named = map(column_key, (*options.pairs, *options.require))
    headers = list(dict.fromkeys(chain(*rows, named)))
    _check_attributes(options, catalogue)
    pairs = pairs_by_header(headers, catalogue.attributes, options.pairs)

    def slots(some: Sequence[Document]) -> list[Slot]:
        """As they are under the columns that are paired so far."""
        so_far = options.model_copy(update={"weights": equal_weights(pairs, catalogue)})
        batches = (prepare_documents(model, view, batch, so_far) for batch in filter(None, in_batches(some)))
        return [
            slot for each in chain.from_iterable(batches) for slot in each.slots if slot.candidates.columns
        ]

    unpaired = [header for header in headers if header not in pairs and header_key(header) != ID]
    tried = slots(documents[:: sample_step(len(documents), _PAIRED_ROWS)]) if unpaired else []
    if tried:
        scored = [decision.probabilities for decision in weigh(model, tried)]
        pairs |= pairs_by_values(view, list(map(_row, tried)), scored, unpaired)
        pairs = {header: pairs[header] for header in headers if header in pairs}
    _check_required(options.require, pairs, catalogue)
    fitted = slots(documents) if pairs and model.config.method.scorer and len(rows) >= _FEWEST_ROWS else []
    if len(fitted) < _FEWEST_ROWS:
        return equal_weights(pairs, catalogue)
    comparisons = [slot.candidates.columns for slot in fitted if slot.candidates.columns]
    return estimate(model.scorer, comparisons, [slot.features for slot in fitted])


def _row(slot: Slot) -> Row:
    query = slot.candidates.query
    return Row(query.name, row_values(query.cells or {}), slot.candidates.addresses)


def _check_attributes(options: MatchOptions, catalogue: Catalogue) -> None:
    known = set(map(header_key, catalogue.attributes))
    for header, attribute in options.pairs.items():
        if header_key(attribute) not in known:
            raise InputError(
                f"{header!r} cannot be paired with {attribute!r}, which is not among the catalogue's columns "
                f"that can be compared. Give one of {_listed(catalogue.attributes)}."
            )


def _check_required(required: Iterable[str], pairs: Iterable[str], catalogue: Catalogue) -> None:
    paired = set(map(header_key, pairs))
    for header in required:
        if header_key(header) not in paired:
            raise InputError(
                f"{header!r} is required to agree, but is compared with none of the catalogue's columns. "
                f"Pair it with one of {_listed(catalogue.attributes)}."
            )


def _listed(attributes: Sequence[str]) -> str:
    return ", ".join(map(repr, attributes[:30]))
