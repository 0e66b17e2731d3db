"""The fourth stage: the odds of each candidate, once the mentions of a document have seen each other."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch

from kbexpand.linking.features.closeness import closeness_features
from kbexpand.linking.features.document import document_features
from kbexpand.linking.features.table import Table, pad
from kbexpand.linking.reading import Reading
from kbexpand.model.scorer import Scorer
from kbexpand.records.abandoning import stop_if_abandoned

_PLACE_ROUNDS = 2
"""Places see each other twice: a village gains from its neighbours once they have gained from theirs."""
_BATCH = 32
"""Mentions that are scored at once. Those of a larger batch would need more padding."""


@torch.no_grad()
def odds(scorer: Scorer, tables: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each of [candidates, FEATURES], the probability of each candidate and, last, of "none"."""
    found = [np.ones(1, np.float32)] * len(tables)
    order = sorted((n for n, table in enumerate(tables) if len(table)), key=lambda n: len(tables[n]))
    for members in (order[start : start + _BATCH] for start in range(0, len(order), _BATCH)):
        stop_if_abandoned()
        rows = scorer(*map(torch.from_numpy, pad([tables[n] for n in members]))).softmax(dim=1).numpy()
        for number, row in zip(members, rows, strict=True):
            found[number] = np.append(row[: len(tables[number])], row[-1])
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
        guesses = dict(
            zip(wanted, odds(scorer, [result[n].values.mean(axis=0) for n in wanted]), strict=True)
        )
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
