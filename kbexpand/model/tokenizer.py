"""Text to tokens, and spans of characters to spans of tokens."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import tokenizers

from kbexpand.model.batch import Span

_COMMON, _RAREST = 100, 50_000
"""Ranks by frequency. Words up to the first count for nothing."""


@dataclass(frozen=True)
class Tokens:
    """A text's tokens, with the characters of each."""

    ids: list[int]
    offsets: list[Span]

    def span(self, start: int, end: int) -> Span:
        """The tokens that overlap these characters. Where none does, the nearest token stands in."""
        first = bisect_right(self.offsets, start, key=lambda offsets: offsets[1])
        first = min(first, len(self.ids) - 1)
        return first, max(first + 1, bisect_left(self.offsets, end, key=lambda offsets: offsets[0]))


class Tokenizer:
    """A base's tokenizer, which needs no model hub."""

    def __init__(self, definition: str) -> None:
        """`definition` is the content of a tokenizer.json."""
        self.definition = definition
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True  # "[SEP]" in a user's text stays text.
        self.cls, self.sep = self._backend.encode("").ids
        self._commonest = self._backend.encode("the", add_special_tokens=False).ids[0]
        self._unknown = set(map(self._backend.token_to_id, ("[UNK]", "<unk>")))
        self.rarity = lru_cache(maxsize=20_000)(self._rarity)
        self.word_tokens = lru_cache(maxsize=50_000)(self._word_tokens)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Tokenizer, (self.definition,)

    def _word_tokens(self, word: str) -> list[int]:
        return self._backend.encode(word, add_special_tokens=False).ids or [self.sep]

    def can_spell(self, text: str) -> bool:
        """Return whether its vocabulary has tokens for all of a text's letters."""
        return self._unknown.isdisjoint(self.word_tokens(text))

    def _rarity(self, word: str) -> float:
        """From 0 to 1, by a word's place in the vocabulary, which is roughly in order of frequency.

        A word that has no token of its own is among the rarest.
        """
        ids = self.word_tokens(word.lower())
        has_token = len(ids) == 1 and ids[0] != self.sep
        rank = min(_RAREST, max(_COMMON, ids[0] - self._commonest)) if has_token else _RAREST
        return math.log(rank / _COMMON) / math.log(_RAREST / _COMMON)

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """Each text's tokens, with no special ones. Text that has none, such as a blank, reads as [SEP]."""
        encodings = self._backend.encode_batch(list(texts), add_special_tokens=False)
        return [Tokens(e.ids or [self.sep], e.offsets or [(0, 0)]) for e in encodings]
