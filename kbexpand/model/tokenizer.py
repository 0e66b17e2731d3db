"""Text to tokens, and spans of characters to spans of tokens."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import tokenizers

from kbexpand.model.batch import Span

RAREST = 50_000


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    offsets: list[Span]

    def span(self, start: int, end: int) -> Span:
        """The tokens that overlap these characters. Where none does, the nearest token stands in."""
        first = bisect_right(self.offsets, start, key=lambda offsets: offsets[1])
        first = min(first, len(self.ids) - 1)
        return first, max(first + 1, bisect_left(self.offsets, end, key=lambda offsets: offsets[0]))


class Tokenizer:
    def __init__(self, definition: str) -> None:
        """`definition` is the content of a tokenizer.json."""
        self.definition = definition
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True  # "[SEP]" in a user's text stays text.
        self.cls, self.sep = self._backend.encode("").ids
        self._commonest = self._backend.encode("the", add_special_tokens=False).ids[0]
        self.rank = lru_cache(maxsize=20_000)(self._rank)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Tokenizer, (self.definition,)

    def _rank(self, word: str) -> int:
        """Roughly a word's rank by frequency, from 1, which is the order that vocabularies are in.

        A word that has no token of its own comes after them all.
        """
        ids = self._backend.encode(word.lower(), add_special_tokens=False).ids
        return min(RAREST, max(1, ids[0] - self._commonest)) if len(ids) == 1 else RAREST

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """Each text's tokens, with no special ones. Text that has none, such as a blank, reads as [SEP]."""
        encodings = self._backend.encode_batch(list(texts), add_special_tokens=False)
        return [Tokens(e.ids or [self.sep], e.offsets or [(0, 0)]) for e in encodings]
