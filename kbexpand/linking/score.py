"""The fourth stage: the odds of each candidate, once the mentions of a document have seen each other."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from kbexpand.linking.features.closeness import closeness_features
from kbexpand.linking.features.document import document_features
from kbexpand.linking.features.registry import Columns
from kbexpand.linking.features.table import Table, columns_of
from kbexpand.linking.reading import Reading
from kbexpand.model.scorer.network import Scorer
from kbexpand.records.abandoning import stop_if_abandoned

_PLACE_ROUNDS = 2
"""Places see each other twice: a village gains from its neighbours once they have gained from theirs."""
_BATCH = 128
"""Mentions that are scored at once."""


def odds(scorer: Scorer, tables: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return, for each of [candidates, FEATURES], the probability of each candidate and, last, of "none"."""
    columns = columns_of(scorer.features)
    found = [np.ones(1)] * len(tables)
    wanted = [number for number, table in enumerate(tables) if len(table)]
    for start in range(0, len(wanted), _BATCH):
        stop_if_abandoned()
        members = wanted[start : start + _BATCH]
        scored = scorer.probabilities([tables[number][:, columns] for number in members])
        for number, probabilities in zip(members, scored, strict=True):
            found[number] = probabilities
    return found


def in_documents(scorer: Scorer, readings: Sequence[Reading], tables: Sequence[Table]) -> list[Table]:
    """Return the tables with the features that compare each mention with the guesses at the others."""
    result = list(tables)

    def with_guesses(documents: list[list[int]]) -> Iterator[tuple[list[int], list[np.ndarray]]]:
        wanted = [number for members in documents if len(members) > 1 for number in members]
        scored = dict(zip(wanted, odds(scorer, [result[n].values.mean(axis=0) for n in wanted]), strict=True))
        for members in documents:
            stop_if_abandoned()
            yield members, [_guess(readings, tables[number], scored.get(number)) for number in members]

    def add(members: list[int], found: Iterable[Columns]) -> None:
        for number, columns in zip(members, found, strict=True):
            result[number] = result[number].with_columns(columns)

    def first_mention(number: int) -> int:
        query = tables[number].candidates.query
        return readings[query.document].detected.mentions[query.mentions[0]].start

    offered = [number for number, table in enumerate(tables) if len(table.candidates)]
    documents = [list(group) for _, group in groupby(offered, lambda n: tables[n].candidates.query.document)]
    for members, guesses in with_guesses(documents):
        add(members, document_features([tables[n].candidates for n in members], guesses))

    places = [
        [n for n in members if any(e.is_place for e in tables[n].candidates.entities)]
        for members in documents
    ]
    places = [sorted(members, key=first_mention) for members in places if len(members) > 1]
    for _ in range(_PLACE_ROUNDS):
        for members, guesses in with_guesses(places):
            add(members, closeness_features([tables[n].candidates for n in members], guesses))
    return result


def _guess(readings: Sequence[Reading], table: Table, probabilities: np.ndarray | None) -> np.ndarray:
    """A span that was found tells of the others only as far as it is likely to be a mention."""
    if probabilities is None:  # No other mention will see it.
        return np.zeros(len(table.candidates) + 1)
    query = table.candidates.query
    detected = readings[query.document].detected
    if not detected.found:
        return probabilities
    mentions = (detected.mentions[number] for number in query.mentions)
    share = max(detected.found[mention.start, mention.end].probability for mention in mentions)
    return np.append(share * probabilities[:-1], 1 - share * (1 - probabilities[-1]))
