"""Describing the words in which a mention and a name differ, for the model that says which matter."""

from functools import lru_cache
from typing import NamedTuple

import mmh3
import numpy as np
from rapidfuzz.distance import Postfix, Prefix

from kbexpand.linking.features.alignment import Match, Side, WordAlignment
from kbexpand.model.scorer.differences import BUCKETS, DifferenceModel
from kbexpand.text.folding import stem, without_legal_form
from kbexpand.text.lexicon import Lexicon
from kbexpand.text.word_lists import word_list

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Differences(NamedTuple):
    """The words of one side that the other lacks, or spells otherwise."""

    places: np.ndarray
    """Where they are among the side's words."""
    traits: np.ndarray
    """[words, traits]: the model's bucket for each thing that is true of a word."""


def differences(alignment: WordAlignment, lexicon: Lexicon) -> tuple[Differences, Differences]:
    """Return those of the mentions, and those of the names."""
    facts = np.array([(*_facts(word), lexicon.kind(word)) for word in alignment.vocabulary], np.uint64).T
    return (
        _differences(alignment, alignment.mention, alignment.name, 0, facts),
        _differences(alignment, alignment.name, alignment.mention, 1, facts),
    )


def difference_costs(model: DifferenceModel, alignment: WordAlignment, lexicon: Lexicon) -> list[np.ndarray]:
    """Return how much each word of the mentions, and of the names, tells against their being the same."""
    found = []
    for side, differing in zip(
        (alignment.mention, alignment.name), differences(alignment, lexicon), strict=True
    ):
        costs = np.zeros(len(side.words), np.float32)
        costs[differing.places] = model.costs(differing.traits)
        found.append(costs)
    return found


def _differences(
    alignment: WordAlignment, side: Side, other: Side, number: int, facts: np.ndarray
) -> Differences:
    places = np.flatnonzero(side.match < Match.SAME)
    pair = side.pair[places]
    match = side.match[places]
    partner = np.where(match == Match.NONE, _replacements(other)[pair], side.partner[places])
    has_partner = partner >= 0
    word, ending, shape, kind = facts[:, side.words[places]]
    partner_word, _, partner_shape, partner_kind = facts[:, partner] * has_partner
    role = number + 2 * has_partner + 4 * match
    position = (side.position[places] == 0) + 2 * (side.position[places] == side.by_pair.sizes[pair] - 1)
    setting = position + 4 * side.in_head[places]
    shared = side.by_pair.sum(side.match > Match.NONE)[pair].clip(max=4)
    change = np.zeros((2, len(places)), np.uint64)
    for at in np.flatnonzero(match > Match.NONE).tolist():
        change[:, at] = _change(
            alignment.vocabulary[side.words[places[at]]], alignment.vocabulary[partner[at]]
        )
    traits = [
        (role, shape, setting),
        (role, shape, partner_shape),
        (role, shape, side.capitalised[places], shared),
        (role, word),
        (match, word),
        (role, ending),
        (word + partner_word,),
        (match, change[0]),
        (match, change[1]),
        (role, kind, partner_kind, setting),
        (match, kind, partner_kind, change[1]),
    ]
    return Differences(places, np.stack([_bucket(n, *parts) for n, parts in enumerate(traits)], axis=1))


def _replacements(side: Side) -> np.ndarray:
    """Return, for each pair, the first word before any qualifier that has no match, or else -1."""
    unmatched = np.flatnonzero(side.unmatched & side.in_head)[::-1]
    words = np.full(len(side.by_pair.sizes), -1)
    words[side.pair[unmatched]] = side.words[unmatched]
    return words


@lru_cache(maxsize=50_000)
def _facts(word: str) -> tuple[int, int, int]:
    """Return the hashes of a word's stem, of its ending, and of the kind of word that it is."""
    kinds = (
        word[:1].isdecimal(),
        min(len(word), 5),
        word in word_list("en/function-words"),
        word in word_list("en/titles"),
        len(without_legal_form(("name", word))),
        word.isascii(),
    )
    return _hash(stem(word)), _hash(word[-3:]), _hash(repr(kinds))


@lru_cache(maxsize=50_000)
def _change(word: str, partner: str) -> tuple[int, int]:
    """Return hashes of the letters in which two words differ, and of how many those are and where."""
    start = Prefix.similarity(word, partner)
    end = Postfix.similarity(word[start:], partner[start:])
    letters = sorted(text[start : len(text) - end] for text in (word, partner))
    outline = [min(len(text), 4) for text in letters], min(start, 3), min(end, 3), min(start + end, 8)
    return _hash(repr((letters, start == 0, end == 0))), _hash(repr(outline))


def _hash(text: str) -> int:
    return mmh3.hash(text, signed=False)


def _bucket(trait: int, *parts: np.ndarray) -> np.ndarray:
    mixed = np.full(len(parts[0]), trait + 1, np.uint64)
    for part in parts:
        mixed = (mixed * _MIX + part.astype(np.uint64)) * _MIX
        mixed ^= mixed >> np.uint64(29)
    return (mixed % np.uint64(BUCKETS)).astype(np.int64)
