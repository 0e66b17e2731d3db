"""What a knowledge base's entities are like, which tells what a mention of one looks like."""

from dataclasses import dataclass, field
from typing import Self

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


@dataclass(frozen=True, eq=False)
class CatalogueSample:
    """A sample of a view's entities."""

    names: list[str]
    centre: np.ndarray
    """[width]: the direction of their embeddings' mean."""
    _ordinary_shares: dict[Lexicon, float] = field(default_factory=dict)

    @classmethod
    def of(cls, view: View, width: int) -> Self:
        """Return the view's sample."""
        key = "CatalogueSample", ""
        if key not in view.remembered:
            addresses = view.sample(_SAMPLE, _LOOKED_AT)
            names = [view.fact(address, "name") for address in addresses]
            centre = unit(view.vectors(addresses)[:, 0]).mean(axis=0) if addresses else np.zeros(width)
            view.remembered[key] = cls(names, unit(centre))
        return view.remembered[key]

    def ordinary_share(self, lexicon: Lexicon) -> float:
        """Return the share of their names' words that are ordinary ones. Few names give about a half."""
        if lexicon not in self._ordinary_shares:
            words = [word for name in self.names for word in WORD.findall(unqualified(name))[:_MOST_WORDS]]
            ordinary = sum(lexicon.kind(word) == WordKind.ORDINARY for word in words)
            self._ordinary_shares[lexicon] = (ordinary + 1) / (len(words) + 2)
        return self._ordinary_shares[lexicon]


def lexicon_for(model: Model, view: View, text: str = "") -> Lexicon:
    """Return the lexicon of a text that mentions the view's entities or, with no text, of their names."""
    if model.config.base == ENGLISH_BASE:
        return lexicon_of("en")
    with_names = " ".join([text[:_IDENTIFIED], *CatalogueSample.of(view, model.config.shape.width).names])
    length = min(max(len(text), _TOO_SHORT), _IDENTIFIED) if text else None
    language, _ = identifier().classify(with_names[:length].lower())
    return lexicon_of(language)
