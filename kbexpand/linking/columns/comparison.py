"""Comparing rows with their candidates, and the log odds that result."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from kbexpand.linking.columns.column import Catalogue
from kbexpand.linking.columns.kinds import members
from kbexpand.linking.columns.records import (
    ID,
    NAME,
    WHOLE,
    Values,
    as_one_text,
    entity_values,
    header_key,
)
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.records.core import Agreement
from kbexpand.records.matching import ColumnWeight, MatchOptions, Weights
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import RowAddress, View

_ROWS = 64
"""So many rows are compared at once, each with the candidates of all."""
_RENAMED = 0.02
"""The share of rows whose name misleads the scorer. Their other columns can then overrule it."""
_ENTITY_ID = "entityid"
"""The header that is paired with the entity's id. A column headed `id` is the row's."""


class Row(NamedTuple):
    """A row of a table, and the entities to compare it with."""

    name: str
    values: Values
    candidates: Sequence[RowAddress]


@dataclass(frozen=True, eq=False)
class Comparison:
    """One row against its candidates. The arrays are [candidates, columns], in the order of the weights."""

    weights: Weights
    held: list[Values]
    """The candidates' values."""
    similarities: np.ndarray
    log_ratios: np.ndarray
    as_texts: np.ndarray
    """[candidates, 2]: what `spelling` and `whole_row` weigh."""
    catalogue_size: int

    def terms(self, scored: np.ndarray) -> np.ndarray:
        """Return [candidates, factors], for the scorer's probability of each candidate and of "none"."""
        # A row whose name misleads has no match half of the time, and otherwise may be of any entity.
        of_candidates = (1 - _RENAMED) * scored[:-1] + _RENAMED / 2 / self.catalogue_size
        of_none = (1 - _RENAMED) * scored[-1] + _RENAMED / 2
        agreement = self.log_ratios.clip(min=0)
        disagreement = self.log_ratios.clip(max=0)
        ones = np.ones(len(self.held))
        return np.column_stack(
            [ones, np.log(of_candidates / of_none), self.as_texts, agreement, disagreement]
        )

    def probabilities(self, scored: np.ndarray) -> np.ndarray:
        """Return the scorer's probabilities, once the columns have added their log odds."""
        log_odds = np.append(self.terms(scored) @ factors_of(self.weights), 0)
        odds = np.exp(log_odds - log_odds.max())
        return odds / odds.sum()

    def agreements(self, candidate: int) -> list[Agreement]:
        """Return how each column compares with this candidate."""
        similarities = self.similarities[candidate].tolist()
        log_ratios = self.log_ratios[candidate].tolist()
        return [
            Agreement(
                column=pair.column,
                attribute=pair.attribute,
                kind=pair.kind,
                value=self.held[candidate].get(pair.attribute),
                similarity=None if math.isnan(similarity) else round(similarity, 3),
                weight=round(log_ratio * (pair.agreement if log_ratio > 0 else pair.disagreement), 3),
            )
            for pair, similarity, log_ratio in zip(
                self.weights.columns, similarities, log_ratios, strict=True
            )
        ]

    def agree_in(self, headers: Iterable[str]) -> np.ndarray:
        """Return which candidates differ from the row in none of these columns."""
        keys = set(map(header_key, headers))
        required = [header_key(pair.column) in keys for pair in self.weights.columns]
        return np.sum(self.similarities[:, np.array(required, bool)] < 1, axis=1) == 0

    def of(self, candidates: Sequence[int]) -> "Comparison":
        """Return the comparison with just these candidates."""
        return replace(
            self,
            held=[self.held[candidate] for candidate in candidates],
            similarities=self.similarities[candidates, :],
            log_ratios=self.log_ratios[candidates, :],
            as_texts=self.as_texts[candidates, :],
        )


def factors_of(weights: Weights) -> np.ndarray:
    """Return the weights in the order of a comparison's `terms`."""
    agreement = [pair.agreement for pair in weights.columns]
    disagreement = [pair.disagreement for pair in weights.columns]
    general = [weights.offset, weights.scorer, weights.spelling, weights.whole_row]
    return np.array([*general, *agreement, *disagreement])


def with_factors(weights: Weights, factors: np.ndarray) -> Weights:
    """Return the weights of these columns whose `factors_of` are these."""
    offset, scorer, spelling, whole_row, *of_columns = factors.round(3).tolist()
    count = len(weights.columns)
    columns = [
        pair.model_copy(update={"agreement": of_columns[number], "disagreement": of_columns[count + number]})
        for number, pair in enumerate(weights.columns)
    ]
    return Weights(columns=columns, offset=offset, scorer=scorer, spelling=spelling, whole_row=whole_row)


def pairs_by_header(
    headers: Iterable[str], attributes: Iterable[str], given: Mapping[str, str]
) -> dict[str, str]:
    """Return the attribute of each of these headers that is `given` one, or that is named as one is."""
    by_key = {header_key(attribute): attribute for attribute in attributes}
    chosen = {header_key(header): by_key.get(header_key(name)) for header, name in given.items()}
    usual = by_key | {_ENTITY_ID: ID, ID: None}
    paired = {header: (usual | chosen).get(header_key(header)) for header in headers}
    return {header: attribute for header, attribute in paired.items() if attribute}


def equal_weights(pairs: Mapping[str, str], catalogue: Catalogue) -> Weights:
    """Return the weights from which estimation starts.

    Agreement counts for less than it would alone, since the scorer has seen it too, and since columns such
    as the street and the town agree together.
    """
    columns = [
        ColumnWeight(
            column=header,
            attribute=attribute,
            kind=catalogue.column(attribute).kind.name,
            agreement=0.5 / math.sqrt(len(pairs)),
            disagreement=1,
        )
        for header, attribute in pairs.items()
    ]
    return Weights(columns=columns)


def compare(view: View, rows: Sequence[Row], options: LinkOptions) -> list[Comparison | None]:
    """Return each row's comparison, or None if it has no candidate or there is nothing to compare."""
    asked = options if isinstance(options, MatchOptions) else MatchOptions()
    found: list[Comparison | None] = []
    for start in range(0, len(rows), _ROWS):
        stop_if_abandoned()
        found += _compare_batch(view, rows[start : start + _ROWS], asked)
    return found


def _compare_batch(view: View, rows: Sequence[Row], options: MatchOptions) -> Iterator[Comparison | None]:
    catalogue = Catalogue.of(view)
    addresses = sorted({address for row in rows for address in row.candidates})
    numbers = {address: number for number, address in enumerate(addresses)}
    held = entity_values(view, addresses)
    candidates = [[numbers[address] for address in row.candidates] for row in rows]
    weights = [
        options.weights or _row_weights(row, [held[number] for number in listed], catalogue, options)
        for row, listed in zip(rows, candidates, strict=True)
    ]

    def compared(attribute: str, cells: Sequence[object]) -> np.ndarray:
        """[2, rows, held]: the similarities and the log ratios."""
        of_held = [values.get(attribute) for values in held]
        similarities, ratios = catalogue.column(attribute).compare(cells, of_held)
        return np.stack([similarities, np.log(ratios)])

    by_pair = {}
    for header, attribute in {(pair.column, pair.attribute) for each in weights for pair in each.columns}:
        by_pair[header, attribute] = compared(attribute, [row.values.get(header) for row in rows])
    as_texts = np.zeros((len(rows), len(held), 2))
    if options.weights:
        as_texts[..., 0] = compared(NAME, [row.name for row in rows])[1]
        wholes = compared(WHOLE, [as_one_text(row.name, row.values) for row in rows])[0]
        as_texts[..., 1] = np.nan_to_num(wholes - 1)
    for number, (listed, of_row) in enumerate(zip(candidates, weights, strict=True)):
        if not listed or not (of_row.columns or options.weights):
            yield None
            continue
        columns = np.zeros((2, len(listed), len(of_row.columns)))
        for place, pair in enumerate(of_row.columns):
            columns[..., place] = by_pair[pair.column, pair.attribute][:, number, listed]
        values = [held[candidate] for candidate in listed]
        yield Comparison(of_row, values, columns[0], columns[1], as_texts[number, listed], catalogue.size)


def _row_weights(row: Row, held: Sequence[Values], catalogue: Catalogue, options: MatchOptions) -> Weights:
    """Those of a row that is linked by itself. The sample may lack an attribute that a candidate has."""
    attributes = {*catalogue.attributes, *chain.from_iterable(held)} - {WHOLE}
    filled = [header for header, cell in row.values.items() if members(cell)]
    return equal_weights(pairs_by_header(filled, sorted(attributes), options.pairs), catalogue)
