"""The features that compare a candidate with first guesses at the document's other mentions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from kbexpand.linking.features.registry import Column, Columns, Group
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.model.scorer.monotone import DOWN, UP
from kbexpand.store.rows import unit
from kbexpand.text.folding import folded_key

_LEAST_GUESS = 0.01
_UNGUESSED = 0.8
"""How likely a long form that is no mention is taken to be each entity that has it."""


class Others(NamedTuple):
    """One query's candidates, among the guesses at the document's other names. A name is a folded key."""

    candidates: Candidates
    name: str
    rows: np.ndarray
    """[candidates, width], at unit length."""
    names: Set[str]
    """All those of the document."""
    topic: np.ndarray
    """[width]: the sum, over the other names, of their candidates' rows as they are guessed."""
    beliefs: list[dict[str, float]]
    """For each candidate, the other names that may mean it, and how likely they do."""


DOCUMENT = Group[Others]("document")
feature = DOCUMENT.feature


def document_features(retrieved: Sequence[Candidates], guesses: Sequence[np.ndarray]) -> Iterator[Columns]:
    """Yield the features of each of a document's queries. `guesses` has each one's probabilities."""
    names = [folded_key(candidates.query.surface) for candidates in retrieved]
    is_alone = len(set(names)) == 1
    rows = [np.zeros((len(each), 1)) if is_alone else unit(each.vectors()[:, 0]) for each in retrieved]
    beliefs: defaultdict[str, dict[str, float]] = defaultdict(dict)
    expected: dict[str, np.ndarray] = {}
    for name, candidates, its_rows, guess in zip(names, retrieved, rows, guesses, strict=True):
        expected.setdefault(name, guess[:-1] @ its_rows)
        for index in np.flatnonzero(guess[:-1] > _LEAST_GUESS):
            believed = beliefs[candidates.entities[index].id]
            believed[name] = max(guess[index], believed.get(name, 0.0))
    everything = np.sum(list(expected.values()), axis=0)
    for name, candidates, its_rows in zip(names, retrieved, rows, strict=True):
        of_entities = (beliefs.get(entity.id, {}).items() for entity in candidates.entities)
        of_others = [{other: p for other, p in believed if other != name} for believed in of_entities]
        topic = everything - expected[name]
        yield DOCUMENT.columns(Others(candidates, name, its_rows, expected.keys(), topic, of_others))


@feature(UP)
def long_form(others: Others) -> Column:
    """A longer name in the document is likely to mean it."""
    forms = set(map(folded_key, others.candidates.query.long_forms))
    guessed = [max((beliefs.get(form, 0.0) for form in forms), default=0.0) for beliefs in others.beliefs]
    is_unguessed = not forms <= others.names
    return np.maximum(
        guessed, _UNGUESSED * is_unguessed * others.candidates.found_by["forms in the document"]
    )


@feature(DOWN)
def other_long_form(others: Others) -> Column:
    """The mention is short for a longer name in the document, which it does not have."""
    query = others.candidates.query
    is_short = any(
        folded_key(form).endswith(others.name) or query.surface.isupper() for form in query.long_forms
    )
    return is_short & ~others.candidates.found_by["forms in the document"]


@feature(UP)
def elsewhere(others: Others) -> Column:
    """Another name in the document is likely to mean it."""
    return np.array([max(beliefs.values(), default=0.0) for beliefs in others.beliefs])


@feature(UP, topic="context")
def coherence(others: Others) -> Column:
    """It is like the document's other entities."""
    return others.rows @ others.topic / (np.linalg.norm(others.topic) + 0.1)
