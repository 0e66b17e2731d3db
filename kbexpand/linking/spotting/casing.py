"""Whether a word is a name or an ordinary word, where its capital cannot be trusted."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

import regex
import torch

from kbexpand.linking.english import FUNCTION_WORDS, NAME_LIKE, ORDINARY
from kbexpand.model.model import Model
from kbexpand.model.tokenizer import RAREST
from kbexpand.store.view import View

_ENOUGH = 6
"""Uses of a word in the knowledge base that decide its case."""
_DERIVED = regex.compile(r"...(?:ly|ing|ed|tion|ness|ment|ous|ive|ful|less|able|ise|ize|ist|ator)s?$")


class Casing:
    """Goes by the document, by the knowledge base's own text, and by the model's word embeddings."""

    def __init__(self, model: Model, view: View, telling: Iterable[str]) -> None:
        """`telling` has the document's words, less those whose position decides their case."""
        self._model, self._cases, self.is_ordinary = model, cache(view.cases), cache(self._is_ordinary)
        self._capitals = Counter[str]()
        """How much more often the document gives a word a capital than not."""
        for word in telling:
            self._capitals[word.lower()] += -1 if word.islower() else 1
        names, others = (self._embed(sorted(words)).mean(dim=0) for words in (NAME_LIKE, ORDINARY))
        self._direction, self._middle = names - others, (names + others) / 2

    def explains_capital(self, word: str) -> bool:
        """Whether opening a sentence is reason enough for this word to have one."""
        return self.is_ordinary(word) and (
            word.lower() in FUNCTION_WORDS or self._capitals[word.lower()] <= 0
        )

    def is_rare(self, word: str) -> bool:
        return self._is_split(word) and not _DERIVED.search(word.lower())

    def is_special(self, word: str) -> bool:
        """Whether it is likely a name even in lower case."""
        return not (self.is_ordinary(word) or self._looks_ordinary(word))

    def is_everyday(self, word: str) -> bool:
        """Whether it is so seldom a name that even a famous bearer is unlikely."""
        lower, other = self._cases(word)
        return lower > max(_ENOUGH, 3 * other) or self._capitals[word.lower()] < 0

    def _is_ordinary(self, word: str) -> bool:
        if word.lower() in FUNCTION_WORDS:
            return True
        lower, other = self._cases(word)
        if lower + other >= _ENOUGH:
            return lower > other
        return self._looks_ordinary(word)

    def _looks_ordinary(self, word: str) -> bool:
        if self._is_split(word):
            return not self.is_rare(word)
        return bool((self._embed([word.lower()])[0] - self._middle) @ self._direction < 0)

    def _is_split(self, word: str) -> bool:
        return self._model.tokenizer.ranks([word])[0] == RAREST

    def _embed(self, words: list[str]) -> torch.Tensor:
        firsts = [tokens.ids[0] for tokens in self._model.tokenizer.encode(words)]
        return torch.nn.functional.normalize(self._model.ed.transformer.words.weight.detach()[firsts], dim=-1)
