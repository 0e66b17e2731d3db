"""What a knowledge base's entities are like, which tells what a mention of one looks like."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from kbexpand.model.base import Model
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.store.rows import unit
from kbexpand.store.view import View
from kbexpand.text.language import identifier
from kbexpand.text.lexicon import Lexicon, WordKind, lexicon_of
from kbexpand.text.names import unqualified
from kbexpand.text.words import WORD

_SAMPLE = 256
_LOOKED_AT = 2**16
"""The rows of one shard among which the sample is drawn."""
_MOST_WORDS = 6
"""Of one name."""
_IDENTIFIED = 1000
"""The characters of a text that tell its language."""
_TOO_SHORT = 200
"""A text of fewer characters cannot tell its language by itself, so names fill it up to this."""


class WordShares(NamedTuple):
    """Of the words in a catalogue's names. Few names give about a half."""

    ordinary: float
    known: float
    """That the dictionary has at all. This counts German nouns too."""


@dataclass(frozen=True, eq=False)
class CatalogueSample:
    """A sample of a view's entities."""

    names: list[str]
    centre: np.ndarray
    """[width]: the direction of their embeddings' mean. It is 0 if there are none."""
    _shares: dict[Lexicon, WordShares] = field(default_factory=dict)

    @classmethod
    def of(cls, view: View) -> Self:
        """Return the view's sample."""
        key = "CatalogueSample", ""
        if key not in view.remembered:
            addresses = view.sample(_SAMPLE, _LOOKED_AT)
            names = [view.fact(address, "name") for address in addresses]
            centre = unit(view.vectors(addresses)[:, 0]).mean(axis=0) if addresses else np.zeros(1)
            view.remembered[key] = cls(names, unit(centre))
        return view.remembered[key]

    @cached_property
    def language(self) -> str:
        """The language of the names."""
        return _language(" ".join(self.names))

    def word_shares(self, lexicon: Lexicon) -> WordShares:
        """Return what the dictionary makes of the names' words."""
        if lexicon not in self._shares:
            words = [word for name in self.names for word in WORD.findall(unqualified(name))[:_MOST_WORDS]]
            kinds = Counter(map(lexicon.kind, words))
            ordinary = (kinds[WordKind.ORDINARY] + 1) / (len(words) + 2)
            self._shares[lexicon] = WordShares(ordinary, ordinary + kinds[WordKind.PROPER] / (len(words) + 2))
        return self._shares[lexicon]


def lexicon_for(model: Model, view: View, text: str = "") -> Lexicon:
    """Return the lexicon of a text that mentions the view's entities or, with no text, of their names."""
    if model.config.base == ENGLISH_BASE:
        return lexicon_of("en")
    sample = CatalogueSample.of(view)
    if not text:
        return lexicon_of(sample.language)
    with_names = " ".join([text[:_IDENTIFIED], *sample.names])
    return lexicon_of(_language(with_names[: min(max(len(text), _TOO_SHORT), _IDENTIFIED)]))


def _language(text: str) -> str:
    language, _ = identifier().classify(text.lower())
    return language
