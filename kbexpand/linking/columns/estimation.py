"""Estimating the weights of a table's columns from the table and the catalogue, with no labels.

This is Fellegi and Sunter's model, fitted by expectation and maximisation: the rows' probable matches show
how matches compare, and the weights that follow make the next probabilities. It differs in where it learns
how the others compare. Random pairs are all easy, and hide that the branches of a chain share a town. So
each sure match also serves as a row with no match, against the candidates that remain without its entity.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kbexpand.linking.columns.comparison import Comparison, factors_of, with_factors
from kbexpand.linking.score import odds
from kbexpand.model.scorer.network import Scorer
from kbexpand.records.matching import Weights

_ROUNDS = 8
_AS_MATCH, _AS_ABSENT = 1.5, 2
"""A row serves as either example with these powers of its probability. Were they 1, doubtful matches
would confirm each other."""
_MOST_ABSENT = 2
"""The rows without their entity weigh at most so many times the matches. Where entities have close siblings,
each round would otherwise find fewer matches than the last."""
_GENERAL_STIFFNESS = (0.5, 10, 3, 0.1)
_AGREEMENT_STIFFNESS, _DISAGREEMENT_STIFFNESS = 3, 0.6
"""The precisions of the normal priors that hold each weight near its start. Few rows move it little."""


@dataclass(frozen=True)
class _Choices:
    """Several rows' candidates, end to end."""

    terms: np.ndarray
    """[candidates, factors]."""
    rows: np.ndarray
    """The row of each."""
    count: int

    @classmethod
    def of(cls, terms: Sequence[np.ndarray]) -> "_Choices":
        return cls(np.concatenate(terms), np.repeat(np.arange(len(terms)), list(map(len, terms))), len(terms))

    def sum_by_row(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, values, self.count)

    def probabilities(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return that of each candidate, and the log of each row's probability of "none"."""
        candidate_odds = np.exp(np.minimum(self.terms @ factors, 300))
        totals = 1 + self.sum_by_row(candidate_odds)
        return candidate_odds / totals[self.rows], -np.log(totals)


def estimate(scorer: Scorer, comparisons: Sequence[Comparison], features: Sequence[np.ndarray]) -> Weights:
    """Return the weights for these rows, which share their starting weights.

    `features` has the scorer's table for each row: [candidates, FEATURES].
    """
    start = factors_of(comparisons[0].weights)
    columns = len(comparisons[0].weights.columns)
    of_columns = [_AGREEMENT_STIFFNESS] * columns + [_DISAGREEMENT_STIFFNESS] * columns
    stiffness = np.array([*_GENERAL_STIFFNESS, *of_columns])
    terms = list(map(Comparison.terms, comparisons, odds(scorer, features)))
    rows = _Choices.of(terms)
    factors = start
    for _ in range(_ROUNDS):
        winners = [_winners(of_row, factors) for of_row in terms]
        absent = _Choices.of(_terms_without(scorer, comparisons, features, winners))
        probabilities, _ = rows.probabilities(factors)
        answers = probabilities * rows.sum_by_row(probabilities)[rows.rows] ** (_AS_MATCH - 1)
        sureness = rows.sum_by_row(probabilities * np.concatenate(winners)) ** _AS_ABSENT
        # Together, the rows without their entity stand for those that have no match.
        unmatched = min(rows.count - answers.sum(), _MOST_ABSENT * answers.sum())
        absences = sureness / max(sureness.sum(), 1) * unmatched
        factors = _maximised(rows, answers, absent, absences, start, stiffness, factors)
    return with_factors(comparisons[0].weights, factors)


def _winners(terms: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Mark a row's best candidate, and any that compares just as that does, since it may be a duplicate."""
    compared = terms[:, 2:]  # The scorer may tell duplicates apart by chance.
    return np.all(compared == compared[np.argmax(terms @ factors)], axis=1)


def _terms_without(
    scorer: Scorer,
    comparisons: Sequence[Comparison],
    features: Sequence[np.ndarray],
    left_out: Sequence[np.ndarray],
) -> list[np.ndarray]:
    """Each row's terms if the catalogue lacked the marked candidates."""
    kept = [np.flatnonzero(~marks).tolist() for marks in left_out]
    scored = odds(scorer, [table[candidates] for table, candidates in zip(features, kept, strict=True)])
    return [
        comparison.of(candidates).terms(probabilities)
        for comparison, candidates, probabilities in zip(comparisons, kept, scored, strict=True)
    ]


def _maximised(
    rows: _Choices,
    answers: np.ndarray,
    absent: _Choices,
    absences: np.ndarray,
    start: np.ndarray,
    stiffness: np.ndarray,
    factors: np.ndarray,
) -> np.ndarray:
    """The factors that best predict each candidate's share in `answers`, and "none" for the `absent` rows."""
    of_answers = answers @ rows.terms

    def loss(tried: np.ndarray) -> tuple[float, np.ndarray]:
        value = stiffness @ (tried - start) ** 2 / 2 - of_answers @ tried
        gradient = stiffness * (tried - start) - of_answers
        for choices, counts in ((rows, rows.sum_by_row(answers)), (absent, absences)):
            probabilities, log_none = choices.probabilities(tried)
            value -= counts @ log_none
            gradient += (probabilities * counts[choices.rows]) @ choices.terms
        return value, gradient

    from scipy.optimize import minimize  # It would add a fifth of a second to every start.

    bounds = [(None, None)] + [(0, None)] * (len(start) - 1)  # Agreement never speaks against a candidate.
    return minimize(loss, factors, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}).x
