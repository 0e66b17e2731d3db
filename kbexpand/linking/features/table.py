"""The third stage: for each mention, a table of its candidates' features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kbexpand.linking.features.aligned import aligned_features
from kbexpand.linking.features.attributes import attribute_features
from kbexpand.linking.features.context import context_features
from kbexpand.linking.features.cosines import KINDS, stretched
from kbexpand.linking.features.counts import count_features
from kbexpand.linking.features.fit import fit_features
from kbexpand.linking.features.geography import address_features, place_features
from kbexpand.linking.features.name import code_features, identity_features
from kbexpand.linking.features.name_words import word_features
from kbexpand.linking.features.pairs import Columns, Pairs
from kbexpand.linking.features.shared_words import DocumentWords, shared_word_features
from kbexpand.linking.features.spelling import Spellings
from kbexpand.linking.reading import Reading
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.model.base import Model
from kbexpand.model.features import COLUMN, FEATURES
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import View

_CELLS = 12_000
"""About so many candidates of mentions have their features computed at once."""


@dataclass(frozen=True, eq=False)
class Table:
    candidates: Candidates
    values: np.ndarray
    """[mentions, candidates, FEATURES], for the mentions of the query."""

    def column(self, name: str) -> np.ndarray:
        return self.values[..., COLUMN[name]]

    def with_columns(self, columns: Columns) -> "Table":
        values = self.values.copy()
        for name, column in columns.items():
            values[..., COLUMN[name]] = column
        return Table(self.candidates, values)


def features(
    model: Model,
    view: View,
    readings: Sequence[Reading],
    retrieved: Sequence[Candidates],
    options: LinkOptions,
) -> list[Table]:
    """Each mention by itself. `score` adds the features that compare it with the document's others."""

    @lru_cache(maxsize=1)
    def document(number: int) -> DocumentWords:
        return DocumentWords(readings[number], model.tokenizer)

    wanted, values = (
        [c for c in retrieved if len(c) and model.config.method.scorer],
        dict[Candidates, np.ndarray](),
    )
    for batch in _batches(wanted):
        stop_if_abandoned()
        texts = [document(candidates.query.document) for candidates in batch]
        values.update(zip(batch, _values(model, view, Pairs(batch), texts, options), strict=True))
    blank = (np.zeros((len(c.query.mentions), len(c), len(FEATURES)), np.float32) for c in retrieved)
    return [Table(c, values.get(c, zeros)) for c, zeros in zip(retrieved, blank, strict=True)]


def _batches(retrieved: Sequence[Candidates]) -> Iterator[Sequence[Candidates]]:
    start, cells = 0, 0
    for end, candidates in enumerate(retrieved, 1):
        if (cells := cells + len(candidates) * len(candidates.query.mentions)) >= _CELLS or end == len(
            retrieved
        ):
            yield retrieved[start:end]
            start, cells = end, 0


def _values(
    model: Model, view: View, pairs: Pairs, texts: Sequence[DocumentWords], options: LinkOptions
) -> Iterator[np.ndarray]:
    of_pairs, best = Spellings(pairs, view).compare()
    of_pairs |= identity_features(pairs, best) | word_features(pairs, best, texts, view, model.tokenizer)
    of_pairs |= (
        code_features(pairs, best, texts) | count_features(pairs, view) | attribute_features(pairs, texts)
    )
    of_pairs |= aligned_features(pairs, best, texts, view, model)
    columns = {name: column[pairs.cell_pair] for name, column in of_pairs.items()}
    columns |= (
        context_features(model, pairs, texts)
        | fit_features(model, pairs, texts)
        | shared_word_features(pairs, texts)
    )
    columns |= {n: stretched(columns[n], kind, model) for kind, names in KINDS.items() for n in names}
    cells = np.zeros((len(FEATURES), len(pairs.cell_pair)), np.float32)
    for name, column in columns.items():
        cells[COLUMN[name]] = column
    for candidates, text, own in zip(
        pairs.retrieved, texts, np.split(cells.T, pairs.cell_firsts[1:]), strict=True
    ):
        values = np.ascontiguousarray(own).reshape(-1, len(candidates), len(FEATURES))
        if any(entity.is_place for entity in candidates.entities):
            mentions = text.mentions(candidates.query)
            for name, column in (
                place_features(candidates) | address_features(candidates, text.text, mentions, options)
            ).items():
                values[..., COLUMN[name]] = column
        yield values
