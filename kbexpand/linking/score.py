"""The fourth stage: the odds of each candidate, once the mentions of a document have seen each other."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from kbexpand.linking.features.closeness import closeness_features
from kbexpand.linking.features.document import document_features
from kbexpand.linking.features.table import Table
from kbexpand.linking.reading import Reading
from kbexpand.model.scorer.network import Scorer
from kbexpand.records.abandoning import stop_if_abandoned

_PLACE_ROUNDS = 2
"""Places see each other twice: a village gains from its neighbours once they have gained from theirs."""
_BATCH = 1024
"""Mentions that are scored between two looks at whether the request was abandoned."""


def odds(scorer: Scorer, tables: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return, for each of [candidates, FEATURES], the probability of each candidate and, last, of "none"."""
    found = [np.ones(1)] * len(tables)
    wanted = [number for number, table in enumerate(tables) if len(table)]
    for start in range(0, len(wanted), _BATCH):
        members = wanted[start : start + _BATCH]
        stop_if_abandoned()
        for number, probabilities in zip(
            members, scorer.probabilities([tables[n] for n in members]), strict=True
        ):
            found[number] = probabilities
    return found


def in_documents(scorer: Scorer, readings: Sequence[Reading], tables: Sequence[Table]) -> list[Table]:
    """The tables with the features that compare each mention with the scorer's guesses at the others."""
    result, wanted = list(tables), [n for n, table in enumerate(tables) if len(table.candidates)]
    counts = Counter(tables[n].candidates.query.document for n in wanted)
    for number in (n for n in wanted if counts[tables[n].candidates.query.document] == 1):
        own = tables[number].candidates  # With no other mention to see, it needs no guess.
        (columns,) = document_features(
            readings[own.query.document].detected.mentions, [own], [np.zeros(len(own))]
        )
        result[number] = result[number].with_columns(columns)
    wanted = [n for n in wanted if counts[tables[n].candidates.query.document] > 1]
    for round_ in range(_PLACE_ROUNDS):
        scored = odds(scorer, [result[n].values.mean(axis=0) for n in wanted])
        guesses = {n: _guess(readings, tables[n], each) for n, each in zip(wanted, scored, strict=True)}
        again = []
        for document, group in groupby(wanted, key=lambda n: tables[n].candidates.query.document):
            stop_if_abandoned()
            mentions, members = readings[document].detected.mentions, list(group)
            if not round_:
                retrieved, beliefs = (
                    [tables[n].candidates for n in members],
                    [guesses[n][:-1] for n in members],
                )
                for number, columns in zip(
                    members, document_features(mentions, retrieved, beliefs), strict=True
                ):
                    result[number] = result[number].with_columns(columns)
            places = [n for n in members if any(entity.is_place for entity in tables[n].candidates.entities)]
            if len(places) > 1:
                places.sort(key=lambda n: mentions[tables[n].candidates.query.mentions[0]].start)
                found = closeness_features(
                    [tables[n].candidates for n in places], [guesses[n] for n in places]
                )
                for number, columns in zip(places, found, strict=True):
                    result[number] = result[number].with_columns(columns)
                again += places
        wanted = again
    return result


def _guess(readings: Sequence[Reading], table: Table, probabilities: np.ndarray) -> np.ndarray:
    """A span that was found tells of the others only as far as it is likely to be a mention."""
    query = table.candidates.query
    detected = readings[query.document].detected
    if not detected.found:
        return probabilities
    mentions = (detected.mentions[number] for number in query.mentions)
    share = max(detected.found[mention.start, mention.end].probability for mention in mentions)
    return np.append(share * probabilities[:-1], 1 - share * (1 - probabilities[-1]))
