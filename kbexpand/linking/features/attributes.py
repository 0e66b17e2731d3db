"""How well the text around a mention agrees with each candidate's attributes."""

import json
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from kbexpand.linking.features.pairs import Pairs, spread
from kbexpand.linking.features.shared_words import DocumentWords
from kbexpand.records.core import Mention
from kbexpand.text.folding import fold
from kbexpand.text.words import WORD

_NUMBER = r"[$€£¥]?\s?(\d{1,15}(?:\.\d{1,15})?)"
_FIELD = re.compile(rf"(\w{{2,30}}): {_NUMBER}(?=$|[;\n])")
_MOST_VALUES = 20
_LONGEST_VALUE = 400
_BEFORE = 300
_AFTER = 1200
"""The characters around a mention's start that are read."""

Numbers = dict[str, float]


class Attributes:
    """Each pair's attributes, beside the text around its query's first mention."""

    def __init__(self, pairs: Pairs, texts: Sequence[DocumentWords]) -> None:
        self._size = len(pairs)
        self._both = []
        if any(entity.extras for entity in pairs.entities):
            queries = zip(pairs.queries, texts, strict=True)
            said = [_said(text, text.mentions(query)[0]) for query, text in queries]
            held = [_held(entity.extras) if entity.extras else ([], {}) for entity in pairs.entities]
            self._both = list(zip(spread(said, pairs.query), spread(held, pairs.entity), strict=True))

    def said(self) -> np.ndarray:
        """Return how many of each pair's values the text has."""
        counts = [sum(map(line.__contains__, phrases)) for (line, _), (phrases, _) in self._both]
        return np.array(counts) if counts else np.zeros(self._size)

    def gaps(self) -> np.ndarray:
        """Return each pair's largest log ratio to a number that the text gives, as in 'price: 24.99'."""
        gaps = np.zeros(self._size)
        for pair, ((_, fields), (_, numbers)) in enumerate(self._both):
            if fields:
                ratios = ((numbers[name] + 1) / (fields[name] + 1) for name in fields.keys() & numbers.keys())
                gaps[pair] = max((abs(math.log(ratio)) for ratio in ratios), default=0)
        return gaps


def _said(text: DocumentWords, mention: Mention) -> tuple[str, Numbers]:
    """Return the folded words near a mention, between spaces, and the numbers that are given by name."""
    start = max(0, mention.start - _BEFORE)
    end = mention.start + _AFTER
    words = chain.from_iterable(text.folded[number] for number in text.between(start, end))
    near = text.text[start:end]
    fields = _FIELD.findall(near) if ": " in near else ()
    return f" {' '.join(words)} ", {name.casefold(): float(number) for name, number in fields}


@lru_cache(maxsize=50_000)
def _held(extras: str) -> tuple[list[str], Numbers]:
    """Return an entity's phrases, folded and between spaces, and its numbers by name."""
    phrases = []
    numbers = {}
    for name, held in list(json.loads(extras)["attributes"].items())[:_MOST_VALUES]:
        for value in map(str, held[:_MOST_VALUES] if isinstance(held, list) else [held]):
            number = re.fullmatch(_NUMBER, value)
            if number:
                numbers[name.casefold().rpartition(" ")[2]] = float(number[1])
            elif len(value) > 1:
                words = chain.from_iterable(map(fold, WORD.findall(value[:_LONGEST_VALUE])))
                phrases.append(f" {' '.join(words)} ")
    return phrases, numbers
