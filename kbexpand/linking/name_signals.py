"""The signals that come from counts and spelling, and need no transformer."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from kbexpand.linking.candidates import Choice, initials
from kbexpand.names import normalise, unqualified


class _Name(NamedTuple):
    key: str
    words: frozenset[str]
    bare: list[str]
    """The words before its qualifier."""
    trigrams: frozenset[str]


@lru_cache(maxsize=20_000)
def _analyse(name: str) -> _Name:
    key, bare = normalise(name), normalise(unqualified(name))
    trigrams = frozenset(f" {bare} "[start : start + 3] for start in range(len(bare)))
    return _Name(key, frozenset(key.split()), bare.split(), trigrams)


class Vocabulary:
    """A document's words and pairs of words, normalised."""

    def __init__(self, text: str) -> None:
        words = normalise(text).split()
        self.words = set(words)
        self._pairs = set(pairwise(words))

    def has_phrase(self, words: list[str]) -> bool:
        return len(words) > 1 and self._pairs.issuperset(pairwise(words))


def name_signals(choice: Choice, text: Vocabulary) -> Iterator[dict[str, float]]:
    """The signals of each candidate, by their names in `model.scorer.SIGNALS`."""
    surface = _analyse(choice.surface[:200])
    links = sum(tie.links for tie in choice.ties)
    exact_links = sum(tie.exact_links for tie in choice.ties)
    weights = [card.links if card.popularity is None else card.popularity for card in choice.cards]
    heaviest = max((weight or 0 for weight in weights), default=0)
    for card, tie, weight in zip(choice.cards, choice.ties, weights, strict=True):
        name = _analyse(card.name[:200])
        rest = name.words - surface.words
        yield {
            "surface_links": math.log1p(tie.links),
            "prior": tie.links / (links + 1),
            "exact_prior": tie.exact_links / (exact_links + 1),
            "links": math.log1p(card.links or 0),
            # An unknown weight is not a low one: it gets no penalty, and its own flag.
            "popularity": 0.0 if weight is None else max(-8.0, math.log((weight + 1) / (heaviest + 1))),
            "prior_unknown": card.links is None,
            "same_name": card.name[1:] == choice.surface[1:] and name.key == surface.key,
            "same_key": name.key == surface.key,
            "known_name": tie.named,
            "surface_in_name": _share(surface.words, name.words),
            "name_in_surface": _share(frozenset(name.bare), surface.words),
            "ends_name": len(name.bare) > len(surface.bare) and name.bare[-1:] == surface.bare[-1:],
            "acronym": choice.surface.isupper() and surface.key in initials(name.bare),
            "spelling": len(name.trigrams & surface.trigrams) / len(name.trigrams | surface.trigrams),
            "qualified": unqualified(card.name) != card.name,
            "rest_in_text": _share(rest, text.words),  # 'Texas' for 'Paris, Texas'
            "name_in_text": not surface.words.issuperset(name.bare) and text.has_phrase(name.bare),
            "static": card.static,
            "described": card.described,
            "sentences": math.log1p(card.sentences),
            "capitalised": not choice.surface[:1].islower(),
            "surface_words": math.log1p(len(surface.words)),
            "rivals": math.log(len(choice.cards)),
            "given": choice.given,
        }


def _share(words: frozenset[str], among: frozenset[str] | set[str]) -> float:
    return len(words & among) / max(1, len(words))
