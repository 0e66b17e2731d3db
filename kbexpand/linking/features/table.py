"""The third stage: for each mention, a table of its candidates' features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from kbexpand.linking.features.closeness import CLOSENESS
from kbexpand.linking.features.context import CONTEXT, Context
from kbexpand.linking.features.cosines import COSINES, rescaled
from kbexpand.linking.features.counts import COUNTS
from kbexpand.linking.features.document import DOCUMENT
from kbexpand.linking.features.geography import GEOGRAPHY, Places
from kbexpand.linking.features.names import NAMES
from kbexpand.linking.features.pairs import Pairs
from kbexpand.linking.features.registry import Columns
from kbexpand.linking.features.shared_words import DocumentWords
from kbexpand.linking.features.spelling import name_likeness
from kbexpand.linking.features.words import WORDS, Words
from kbexpand.linking.reading import Reading
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.model.base import Model
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.records.errors import InputError
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import View

FEATURES = {
    name: feature
    for group in (NAMES, WORDS, COUNTS, CONTEXT, DOCUMENT, GEOGRAPHY, CLOSENESS)
    for name, feature in group.features.items()
}
COLUMN = {name: column for column, name in enumerate(FEATURES)}
_CELLS = 12_000
"""About so many candidates of mentions have their features computed at once."""


@cache
def columns_of(names: tuple[str, ...]) -> list[int]:
    """Return where a table has the features that a scorer reads."""
    unknown = [name for name in names if name not in COLUMN]
    if unknown:
        raise InputError(
            f"the model's scorer reads {unknown[0]!r}, which this release lacks. Upgrade kbexpand."
        )
    return [COLUMN[name] for name in names]


@dataclass(frozen=True, eq=False)
class Table:
    """The features of one query's candidates."""

    candidates: Candidates
    values: np.ndarray
    """[mentions, candidates, FEATURES], for the mentions of the query."""

    def with_columns(self, columns: Columns) -> "Table":
        """Return a copy in which these features have other values."""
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
    """Return each query's table. `score` adds the features that compare it with the document's others."""

    @lru_cache(maxsize=1)
    def document(number: int) -> DocumentWords:
        return DocumentWords(readings[number], model.tokenizer)

    wanted = [candidates for candidates in retrieved if len(candidates) and model.config.method.scorer]
    tables = {}
    for batch in _batches(wanted):
        stop_if_abandoned()
        texts = [document(candidates.query.document) for candidates in batch]
        for table, text in zip(_tables(model, view, Pairs(batch), texts), texts, strict=True):
            tables[table.candidates] = _with_geography(table, text, options)
    return [tables.get(candidates) or _blank(candidates) for candidates in retrieved]


def _blank(candidates: Candidates) -> Table:
    shape = len(candidates.query.mentions), len(candidates), len(FEATURES)
    return Table(candidates, np.zeros(shape, np.float32))


def _batches(retrieved: Sequence[Candidates]) -> Iterator[Sequence[Candidates]]:
    start = 0
    cells = 0
    for end, candidates in enumerate(retrieved, 1):
        cells += len(candidates) * len(candidates.query.mentions)
        if cells >= _CELLS or end == len(retrieved):
            yield retrieved[start:end]
            start = end
            cells = 0


def _tables(model: Model, view: View, pairs: Pairs, texts: Sequence[DocumentWords]) -> Iterator[Table]:
    names = name_likeness(pairs, view)
    of_pairs = NAMES.columns(names) | WORDS.columns(Words(names, texts, view, model)) | COUNTS.columns(pairs)
    columns = {name: column[pairs.cell_pair] for name, column in of_pairs.items()}
    columns |= CONTEXT.columns(Context(pairs, texts, model))
    cells = np.zeros((len(FEATURES), len(pairs.cell_pair)), np.float32)
    for name, column in columns.items():
        cells[COLUMN[name]] = rescaled(column, COSINES[name], model) if name in COSINES else column
    of_queries = np.split(np.ascontiguousarray(cells.T), pairs.cells_by_query.firsts[1:])
    for candidates, values in zip(pairs.retrieved, of_queries, strict=True):
        yield Table(candidates, values.reshape(-1, len(candidates), len(FEATURES)))


def _with_geography(table: Table, text: DocumentWords, options: LinkOptions) -> Table:
    candidates = table.candidates
    if not any(entity.is_place for entity in candidates.entities):
        return table
    places = Places(candidates, text.text, text.mentions(candidates.query), options)
    columns = GEOGRAPHY.columns(places)
    return table.with_columns({name: column * places.are_places for name, column in columns.items()})
