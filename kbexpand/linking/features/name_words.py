"""Comparing a query word by word with each candidate's best name. A rarer word counts more."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from kbexpand.linking.features.pairs import Columns, Pairs, runs, spread
from kbexpand.linking.features.shared_words import Bags, DocumentWords
from kbexpand.linking.features.spelling import BestNames
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.store.arrays import ranges
from kbexpand.store.likeness import rarity
from kbexpand.store.view import View
from kbexpand.text.folding import fold, stem, stems, without_legal_form
from kbexpand.text.grams import word_terms
from kbexpand.text.short_forms import bare
from kbexpand.text.words import word_key

_MISSPELT = 0.7
"""Stems that are more alike than this are one word. A word that is cut off counts as much."""


def word_features(
    pairs: Pairs, best: BestNames, texts: Sequence[DocumentWords], view: View, tokenizer: Tokenizer
) -> Columns:
    """`texts` has each query's document. Below, `asked` and `held` are each pair's words, end to end."""
    numbers: dict[str, int] = {}
    asked, asked_sizes = _numbered([" ".join(fold(bare(query.name))) for query in pairs.queries], numbers)
    asked = asked[ranges(runs(asked_sizes)[0][pairs.query], asked_sizes := asked_sizes[pairs.query])]
    held, sizes = _numbered(best.folded, numbers)
    (asked_firsts, asker), (firsts, holder), words = runs(asked_sizes), runs(sizes), list(numbers)
    meeting_firsts, left = runs(sizes[asker])
    right = ranges(firsts[asker], sizes[asker])
    alike, in_surface = _likeness(words, asked[left], held[right]), np.zeros(len(held))
    in_name, met = np.maximum.reduceat(alike, meeting_firsts), np.flatnonzero(alike)
    np.maximum.at(in_surface, right[met], alike[met])

    rarities, is_number = np.ones(len(words)), np.array([word.isdecimal() for word in words])
    rarities[list(map(bool, words))] = rarity(view, word_terms(list(filter(None, words))))
    weights, held_weights = rarities[asked], rarities[held]
    other, missing = (1 - in_name) * weights, (1 - in_surface) * held_weights
    in_language = np.array(list(map(tokenizer.rarity, words)))  # A small catalogue cannot tell what is rare.
    keys = np.array(list(map(word_key, words)))
    described = Bags([e.words.description for e in pairs.entities]).hold(pairs.entity[asker], keys[asked])
    said = [text.stems for text in texts]
    in_text = map(set.__contains__, spread(said, pairs.query[holder]), spread(list(map(stem, words)), held))
    rests = (
        own - named
        for named, own in pairs.beside(
            *([set(stems(x.name)) for x in each] for each in (pairs.queries, pairs.entities))
        )
    )

    def of_asked(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values.astype(float), asked_firsts)

    def of_held(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values.astype(float), firsts)

    unknown = pairs.matches["named"] + pairs.matches["links"] == 0
    return {
        "surface_in_name": of_asked(weights * in_name) / of_asked(weights),
        "name_in_surface": 1 - of_held(missing) / of_held(held_weights),
        "shared_weight": np.log1p(of_asked(weights * in_name)),
        "other_word": np.maximum.reduceat(other, asked_firsts),
        "missing_word": np.maximum.reduceat(missing, firsts),
        "rare_shared": np.log1p(of_asked(in_language[asked] * in_name)),
        "rare_other": np.maximum.reduceat(in_language[asked] * (1 - in_name), asked_firsts),
        "rare_missing": np.maximum.reduceat(in_language[held] * (1 - in_surface), firsts),
        "rare_surface": np.maximum.reduceat(in_language[asked], asked_firsts),
        "other_words": (of_asked(in_name == 0) > 0) & unknown,
        "first_word": in_name[asked_firsts],
        "same_numbers": np.log1p(of_asked(weights * is_number[asked] * in_name)),
        "other_number": (of_asked(is_number[asked] & (in_name < 1)) > 0) & unknown,
        "missing_number": of_held(is_number[held] & (in_surface < 1)) > 0,
        "surface_described": of_asked(other * described) / (of_asked(other) + 0.2),
        # The share of the rest of its name that the document has: 'Texas' for 'Paris, Texas'.
        "rest_in_text": np.array(
            [len(r & own) / (len(r) or 1) for r, own in zip(rests, spread(said, pairs.query), strict=True)]
        ),
        "name_in_text": of_held(missing * np.fromiter(in_text, bool)) / (of_held(missing) + 0.2),
    }


def _numbered(names: Sequence[str], numbers: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """The words of these folded names end to end, by their `numbers`, which grow. Then how many each has."""
    own = list(map(_content_words, names))
    words = [numbers.setdefault(word, len(numbers)) for name in own for word in name]
    return np.array(words), np.array(list(map(len, own)))


@lru_cache(maxsize=20_000)
def _content_words(folded: str) -> tuple[str, ...]:
    return without_legal_form(tuple(folded.split())) or ("",)


def _likeness(words: list[str], first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each two of `words`: 1 for the same stem, less for a misspelt or cut-off word, or else 0."""
    roots = list(map(stem, words))
    lengths, root_lengths = (np.array(list(map(len, own))) for own in (words, roots))
    letters = np.array(list(map(_letters, roots)), np.uint64)
    openings = np.array([hash(word[:3]) for word in words])
    # An edit adds or removes at most two kinds of letter, so most words need no closer look.
    edits = np.bitwise_count(letters[first] ^ letters[second]) / 2
    near = edits <= (1 - _MISSPELT) * np.maximum(root_lengths[first], root_lengths[second])
    met = np.flatnonzero(near | (openings[first] == openings[second]))
    distinct, numbers = np.unique(first[met] * len(words) + second[met], return_inverse=True)
    left, right = np.divmod(distinct, len(words))
    spelt = process.cpdist(spread(roots, left), spread(roots, right), scorer=OSA.normalized_similarity)
    shorter = np.minimum(lengths[left], lengths[right])
    is_cut = [
        a.startswith(b) or b.startswith(a)
        for a, b in zip(spread(words, left), spread(words, right), strict=True)
    ]
    alike = np.maximum(spelt * ((spelt > _MISSPELT) & (shorter > 3)), _MISSPELT * (shorter > 2) * is_cut)
    is_word, found = np.array([not word.isdecimal() for word in words]), np.zeros(len(first))
    found[met] = (alike * (is_word[left] & is_word[right])).clip(min=spelt == 1)[numbers]
    return found


@lru_cache(maxsize=20_000)
def _letters(word: str) -> int:
    """The kinds of letter in a word, as bits."""
    return sum({1 << ord(letter) % 64 for letter in word})
