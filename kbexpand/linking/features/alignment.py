"""Aligning mentions with names word by word, for many pairs at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA, LCSseq

from kbexpand.linking.features.pairs import Runs, spread
from kbexpand.text.folding import fold, stem

_MOST_WORDS = 40
"""Of one name. The work for a pair grows with the product of its two lengths."""
_TAIL = regex.compile(r"(?<=\S)(?:\s*[(\[（]|[,;:]\s|\s[-–—|]\s|(?<=\p{Ll}{4})\.\s)")
_CAPITALISED = regex.compile(r"\b\p{Lu}\w*")
_MINUS = regex.compile(r"(?<![^\s(\[=:])[-−–](?=\.?\d)")
"""A dash that opens a number, and joins it to nothing before it."""
_RESPELT = 0.7
"""Stems that share more than this part of their letters, in order, are spellings of one word."""
_SHORTEST_PART = 4
_LONGEST_CONTRACTION = 5


class Match(IntEnum):
    """How a word stands to its partner in the other name. A later kind is a closer one."""

    NONE = 0
    PART = 1
    """One is inside the other, as in a compound."""
    SHORTENED = 2
    """One is the other's initial, its beginning, or a few of its letters."""
    RESPELT = 3
    SAME = 4
    """They have one stem, or one is the other and its neighbour written together."""


class _Name(NamedTuple):
    words: tuple[str, ...]
    head: int
    """How many of the words come before a qualifier, a subtitle or the like."""
    capitalised: tuple[bool, ...]


@dataclass(eq=False)
class Side:
    """The words of the mentions, or of the names, of all the pairs, end to end."""

    words: np.ndarray
    """Each word's number in the alignment's vocabulary."""
    in_head: np.ndarray
    capitalised: np.ndarray
    by_pair: Runs
    """Every pair has a word."""

    def __post_init__(self) -> None:
        self.pair = self.by_pair.owner
        self.position = np.arange(len(self.words)) - self.by_pair.firsts[self.pair]
        self.match = np.zeros(len(self.words), int)
        """Each word's closest `Match`."""
        self.partner = np.zeros(len(self.words), int)
        """The number of the word that it matches so."""

    @property
    def unmatched(self) -> np.ndarray:
        """Which words have no partner."""
        return self.match == Match.NONE


class WordAlignment:
    """For each pair of a mention and a name, which word of the other each word matches, and how."""

    def __init__(self, mentions: Sequence[str], names: Sequence[str]) -> None:
        numbers: dict[str, int] = {}
        self.mention = _side(mentions, numbers)
        self.name = _side(names, numbers)
        self.vocabulary = list(numbers)
        """The distinct folded words."""
        self.is_number = np.array([word[:1].isdecimal() for word in self.vocabulary])

        # Every word of a mention meets every word of its name.
        left = Runs(self.name.by_pair.sizes[self.mention.pair]).owner
        right = self.name.by_pair.places(self.mention.pair)
        matches = self._compare(self.mention.words[left], self.name.words[right])
        met = np.flatnonzero(matches)
        met = met[np.argsort(matches[met], kind="stable")]  # The closest is assigned last, and stays.
        for side, other, here, there in (
            (self.mention, self.name, left[met], right[met]),
            (self.name, self.mention, right[met], left[met]),
        ):
            side.match[here] = matches[met]
            side.partner[here] = other.words[there]
        _match_compounds(self.mention, self.name, numbers)
        _match_compounds(self.name, self.mention, numbers)
        _release_taken_partners(self.mention, self.name, len(numbers))
        _release_taken_partners(self.name, self.mention, len(numbers))

    def _compare(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the `Match` of each two words. Numbers match only if they are equal."""
        letters = np.array(list(map(_letters, self.vocabulary)), np.uint64)
        shared = np.bitwise_count(letters[first] & letters[second])
        fewer = np.bitwise_count(letters)[first].clip(max=np.bitwise_count(letters)[second])
        could_match = (shared >= _RESPELT * fewer) & ~self.is_number[first] & ~self.is_number[second]
        wanted = np.flatnonzero(could_match & (first != second))
        size = len(self.vocabulary)
        distinct, places = np.unique(first[wanted] * size + second[wanted], return_inverse=True)
        matches = np.where(first == second, Match.SAME, Match.NONE)
        matches[wanted] = _matches(self.vocabulary, distinct // size, distinct % size)[places]
        return matches


def _matches(vocabulary: Sequence[str], first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the `Match` of each two different words."""
    lengths = np.array(list(map(len, vocabulary)))
    is_shorter = lengths[first] <= lengths[second]
    short = np.where(is_shorter, first, second)
    long = np.where(is_shorter, second, first)
    stems = list(map(stem, vocabulary))
    spelling = process.cpdist(spread(stems, short), spread(stems, long), scorer=OSA.normalized_similarity)
    in_order = process.cpdist(spread(vocabulary, short), spread(vocabulary, long), scorer=LCSseq.similarity)
    matches = np.where((spelling > _RESPELT) & (lengths[short] > 3), Match.RESPELT, Match.NONE)
    matches[spelling == 1] = Match.SAME
    for at in np.flatnonzero((in_order == lengths[short]) & (matches == Match.NONE)).tolist():
        matches[at] = _inside(vocabulary[short[at]], vocabulary[long[at]])
    return matches


def _inside(short: str, long: str) -> Match:
    """Return the match of a word whose letters the longer one has, in their order."""
    if short[:1] == long[:1] and (len(short) <= _LONGEST_CONTRACTION or long.startswith(short)):
        return Match.SHORTENED
    return Match.PART if len(short) >= _SHORTEST_PART and short in long else Match.NONE


def _match_compounds(side: Side, other: Side, numbers: Mapping[str, int]) -> None:
    """Match each two neighbours with the word that they make together, as 'data base' makes 'database'."""
    words = list(numbers)
    size = len(words)
    firsts = np.flatnonzero((side.pair[:-1] == side.pair[1:]) & (side.match[:-1] < Match.SAME))
    neighbours, places = np.unique(side.words[firsts] * size + side.words[firsts + 1], return_inverse=True)
    joined = (words[both // size] + words[both % size] for both in neighbours.tolist())
    compounds = np.array([-1 if word.isdecimal() else numbers.get(word, -1) for word in joined], int)[places]
    wanted = side.pair[firsts] * size + compounds
    held = other.pair * size + other.words
    is_met = (compounds >= 0) & np.isin(wanted, held)
    for half in (firsts[is_met], firsts[is_met] + 1):
        side.match[half] = Match.SAME
        side.partner[half] = compounds[is_met]
    other.match[np.isin(held, wanted[is_met])] = Match.SAME


def _release_taken_partners(side: Side, other: Side, vocabulary: int) -> None:
    """Unmatch a word that only resembles its partner, where that partner has its very self to match."""
    is_taken = other.match == Match.SAME
    taken = other.pair[is_taken] * vocabulary + other.words[is_taken]
    resembling = np.flatnonzero((side.match > Match.NONE) & (side.match < Match.SAME))
    wanted = side.pair[resembling] * vocabulary + side.partner[resembling]
    side.match[resembling[np.isin(wanted, taken)]] = Match.NONE


def _side(texts: Sequence[str], numbers: dict[str, int]) -> Side:
    """`numbers` has the vocabulary so far, and grows."""
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    names = list(map(_name, places))
    words = np.array([numbers.setdefault(word, len(numbers)) for name in names for word in name.words])
    capitalised = np.array([flag for name in names for flag in name.capitalised])
    by_name = Runs(np.array([len(name.words) for name in names]))
    in_head = np.arange(len(words)) < (by_name.firsts + [name.head for name in names])[by_name.owner]
    chosen = np.array([places[text] for text in texts])
    wanted = by_name.places(chosen)
    return Side(words[wanted], in_head[wanted], capitalised[wanted], Runs(by_name.sizes[chosen]))


@lru_cache(maxsize=50_000)
def _name(text: str) -> _Name:
    words = _signed_words(text)[:_MOST_WORDS] or ("",)
    tail = _TAIL.search(text[:400])
    head = len(fold(text[: tail.start()])) if tail else len(words)
    capitals = {word for written in _CAPITALISED.findall(text[:400]) for word in fold(written)}
    return _Name(words, head, tuple(word in capitals for word in words))


def _signed_words(text: str) -> tuple[str, ...]:
    """Return its folded words. Folding drops a minus sign, so a negative number gets one at its end."""
    negatives = {len(fold(f"{text[: sign.start()]} 0")) - 1 for sign in _MINUS.finditer(text[:400])}
    return tuple(f"{word}-" if at in negatives else word for at, word in enumerate(fold(text)))


@lru_cache(maxsize=50_000)
def _letters(word: str) -> int:
    """Return the kinds of letter in a word, as bits."""
    return sum({1 << ord(letter) % 64 for letter in stem(word)})
