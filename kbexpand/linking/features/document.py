"""The features that compare a candidate with first guesses at the document's other mentions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from kbexpand.linking.features.pairs import Columns
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.records.core import Mention
from kbexpand.store.rows import unit
from kbexpand.text.folding import folded_key

_NEIGHBOURS, _FADING = 8, 120.0
"""Mentions on each side that are near one, and the characters at which one counts 1 / e."""


def document_features(
    mentions: Sequence[Mention], retrieved: Sequence[Candidates], guesses: Sequence[np.ndarray]
) -> Iterator[Columns]:
    """`guesses` has a probability for each candidate of each query."""
    keys = [folded_key(candidates.query.surface) for candidates in retrieved]
    beliefs: defaultdict[str, dict[str, float]] = defaultdict(dict)  # By id, and then by name.
    expected: dict[str, np.ndarray] = {}  # By name, its expected row.
    directions = [unit(candidates.vectors()[:, 0]) for candidates in retrieved] if len(set(keys)) > 1 else []
    for number, (key, candidates, guess) in enumerate(zip(keys, retrieved, guesses, strict=True)):
        expected.setdefault(key, guess @ directions[number] if directions else np.zeros(1))
        for index in np.flatnonzero(guess > 0.01):
            believed = beliefs[candidates.entities[index].id]
            believed[key] = max(guess[index], believed.get(key, 0.0))
    numbers, meanings = (
        {key: number for number, key in enumerate(expected)},
        np.array(list(expected.values())),
    )
    everything = meanings.sum(axis=0)
    placed = sorted(
        (mentions[n].start, numbers[key])
        for key, c in zip(keys, retrieved, strict=True)
        for n in c.query.mentions
    )
    starts, names = np.array(placed).T
    for query, (key, candidates) in enumerate(zip(keys, retrieved, strict=True)):
        found = _agreement(candidates, key, beliefs, numbers)
        if len(numbers) > 1:
            rows, own, near = directions[query], numbers[key], []
            for start in (mentions[number].start for number in candidates.query.mentions):
                around = slice(max(0, (at := starts.searchsorted(start)) - _NEIGHBOURS), at + _NEIGHBOURS + 1)
                meaning = (
                    np.exp(-abs(starts[around] - start) / _FADING) * (names[around] != own)
                ) @ meanings[names[around]]
                near.append(rows @ meaning / (np.linalg.norm(meaning) + 0.1))
            found["compared"], found["coherence_near"] = np.log(len(numbers)), np.array(near)
            found["coherence"] = (
                rows @ (others := everything - meanings[own]) / (np.linalg.norm(others) + 0.1)
            )
            found["closest"] = np.delete(rows @ meanings.T, own, axis=1).max(axis=1)
        yield found


def _agreement(
    candidates: Candidates, key: str, beliefs: dict[str, dict[str, float]], guessed: dict[str, int]
) -> Columns:
    query, spelt_out = candidates.query, candidates.found_by["forms in the document"]
    long_forms = set(map(folded_key, query.long_forms))
    elsewhere, as_long_form = np.zeros((2, len(candidates)))
    for index, entity in enumerate(candidates.entities):
        if own := beliefs.get(entity.id):
            elsewhere[index] = max((p for name, p in own.items() if name != key), default=0.0)
            as_long_form[index] = max((own[form] for form in long_forms & own.keys()), default=0.0)
    # A long form that is no mention has no guess, and counts as likely for each entity that has it.
    unguessed = 0.8 * spelt_out * (not long_forms.issubset(guessed))
    is_short = any(form.endswith(key) or query.surface.isupper() for form in long_forms)
    is_guessed = any(form.endswith(key) for form in long_forms.intersection(guessed))
    return {
        "elsewhere": elsewhere,
        "long_form": np.maximum(as_long_form, unguessed),
        "other_long_form": is_short & ~spelt_out,
        "long_form_differs": is_guessed * (1 - as_long_form),
    }
