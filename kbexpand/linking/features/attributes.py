"""How well the text around a mention agrees with each candidate's attributes."""

import json
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from kbexpand.linking.features.pairs import Columns, Pairs, spread
from kbexpand.linking.features.shared_words import DocumentWords
from kbexpand.records.core import Mention
from kbexpand.text.folding import fold
from kbexpand.text.words import WORD

_NUMBER = r"[$€£¥]?\s?(\d{1,15}(?:\.\d{1,15})?)"
_FIELD = re.compile(rf"(\w{{2,30}}): {_NUMBER}(?=$|[;\n])")
_VALUES, _REACH = 20, 300

Values = tuple[list[str], dict[str, float]]
"""Phrases, folded and between spaces, and numbers by name."""


def attribute_features(pairs: Pairs, texts: Sequence[DocumentWords]) -> Columns:
    """Whether the text near the first mention has a candidate's values, and how far off its numbers are.

    A number is compared where the text gives it as a field, as in 'price: 24.99'.
    """
    rows = np.zeros((3, len(pairs)))
    if any(entity.extras for entity in pairs.entities):
        said = [
            _said(text, text.mentions(query)[0]) for query, text in zip(pairs.queries, texts, strict=True)
        ]
        held = [_attributes(entity.extras) if entity.extras else ([], {}) for entity in pairs.entities]
        both = list(zip(spread(said, pairs.query), spread(held, pairs.entity), strict=True))
        rows[0] = np.log1p([sum(map(line.__contains__, phrases)) for (line, _), (phrases, _) in both])
        for pair, ((_, fields), (_, numbers)) in enumerate(both):
            if fields and (names := fields.keys() & numbers.keys()):
                rows[1:, pair] = (
                    1,
                    math.tanh(max(abs(math.log((numbers[n] + 1) / (fields[n] + 1))) for n in names)),
                )
    return dict(zip(("attribute_in_text", "attribute_compared", "attribute_gap"), rows, strict=True))


def _said(text: DocumentWords, mention: Mention) -> tuple[str, dict[str, float]]:
    start, end = max(0, mention.start - _REACH), mention.start + 4 * _REACH
    words, near = chain.from_iterable(text.folded[slice(*text.between(start, end))]), text.text[start:end]
    fields = _FIELD.findall(near) if ": " in near else ()
    return f" {' '.join(words)} ", {name.casefold(): float(number) for name, number in fields}


@lru_cache(maxsize=50_000)
def _attributes(extras: str) -> Values:
    phrases, numbers = [], {}
    for name, held in list(json.loads(extras)["attributes"].items())[:_VALUES]:
        for value in map(str, held[:_VALUES] if isinstance(held, list) else [held]):
            if number := re.fullmatch(_NUMBER, value):
                numbers[name.casefold().rpartition(" ")[2]] = float(number[1])
            elif len(value) > 1:
                phrases.append(
                    f" {' '.join(part for word in WORD.findall(value[:400]) for part in fold(word))} "
                )
    return phrases, numbers
