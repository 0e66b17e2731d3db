"""The words that a candidate's evidence shares with the document."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain

import numpy as np

from kbexpand.linking.features.pairs import Pairs, Runs, find
from kbexpand.linking.reading import Reading
from kbexpand.linking.retrieve.queries import Query
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.records.core import Mention
from kbexpand.store.arrays import ranges
from kbexpand.text.folding import fold, stem
from kbexpand.text.words import WORD, word_key

_NEARBY = 40
"""The words on each side of a mention that are near it."""
_FADING = 12.0
"""The distance at which one of those counts 1 / e."""


class Bags:
    """Several bags of words, each of them its keys in order."""

    def __init__(self, bags: Sequence[np.ndarray]) -> None:
        self.by_bag = Runs(np.array(list(map(len, bags))))
        self.keys = np.concatenate(bags).astype(np.int64)
        self._everything = self.by_bag.owner << 32 | self.keys

    def find(self, bags: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return the index in `self.keys` of each key in its bag, or -1."""
        return find(self._everything, bags << 32 | keys)


class DocumentWords:
    """The words of one document."""

    def __init__(self, reading: Reading, tokenizer: Tokenizer) -> None:
        self.reading = reading
        self.text = reading.detected.text
        found = list(WORD.finditer(self.text))
        words = [word[0] for word in found] or [""]
        self._starts = [word.start() for word in found] or [0]
        keys = np.array(list(map(word_key, words)))
        self.keys, firsts, self.places = np.unique(keys, return_index=True, return_inverse=True)
        """Each distinct key, and for each word the index of its key."""
        self.folded = list(map(fold, words))
        self.stems = set(map(stem, set(chain.from_iterable(self.folded))))
        self.rarity = np.array([tokenizer.rarity(words[index]) for index in firsts.tolist()])

    def mentions(self, query: Query) -> list[Mention]:
        """Return the mentions that share this query."""
        return [self.reading.detected.mentions[number] for number in query.mentions]

    def between(self, start: int, end: int) -> range:
        """Return the numbers of the words that begin in this span of characters."""
        return range(bisect_left(self._starts, start), bisect_left(self._starts, end))


class SharedWords:
    """The documents of some pairs, as bags of words. The mention's own words do not count."""

    def __init__(self, pairs: Pairs, texts: Sequence[DocumentWords]) -> None:
        """`texts` has each query's document."""
        self._pairs = pairs
        numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        self._documents = Bags([text.keys for text in numbers])
        self._rarity = np.concatenate([text.rarity for text in numbers])
        self._document = np.array([numbers[text] for text in texts])
        surfaces = (sorted(map(word_key, WORD.findall(query.surface))) for query in pairs.queries)
        self._surfaces = Bags([np.array(keys, int) for keys in surfaces])
        self._texts = texts

    def anywhere(self, bags: Bags) -> np.ndarray:
        """Return, for each cell, the weight of the words that its entity's bag shares with the document."""
        words, owners = self._shared(bags)
        weights = np.bincount(owners, self._rarity[words], len(self._pairs))
        return self._discounted(weights[self._pairs.cell_pair], bags)

    def nearby(self, bags: Bags) -> np.ndarray:
        """Return what `anywhere` does, where a word counts less the farther it stands from the mention."""
        pairs = self._pairs
        words, owners = self._shared(bags)
        if not len(words):
            return np.zeros(len(pairs.cell_pair))
        queries = zip(pairs.queries, self._texts, strict=True)
        mentions = [(text, mention) for query, text in queries for mention in text.mentions(query)]
        offsets = self._documents.by_bag.firsts[self._document[pairs.mention_query]]
        keys, nearness = _nearness(mentions, offsets)
        by_pair = Runs(np.bincount(owners, minlength=len(pairs)))
        words = words[by_pair.places(pairs.cell_pair)]
        cells = Runs(by_pair.sizes[pairs.cell_pair]).owner
        nearness = np.append(nearness, 0)[find(keys, pairs.cell_mention[cells] << 32 | words)]
        return self._discounted(
            np.bincount(cells, self._rarity[words] * nearness, len(pairs.cell_pair)), bags
        )

    def _shared(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        """Return the documents' words that the pairs' bags have, and the pair of each."""
        pairs = self._pairs
        keys = bags.keys[bags.by_bag.places(pairs.entity)]
        owners = Runs(bags.by_bag.sizes[pairs.entity]).owner
        words = self._documents.find(self._document[pairs.query[owners]], keys)
        shared = np.flatnonzero(words >= 0)
        shared = shared[self._surfaces.find(pairs.query[owners[shared]], keys[shared]) < 0]
        return words[shared], owners[shared]

    def _discounted(self, weights: np.ndarray, bags: Bags) -> np.ndarray:
        """A large bag shares words by chance."""
        sizes = bags.by_bag.sizes[self._pairs.entity[self._pairs.cell_pair]]
        return np.log1p(weights * np.sqrt(20 / (sizes + 10.0)))


def _nearness(
    mentions: Sequence[tuple[DocumentWords, Mention]], offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each mention's number joined to each nearby word's index, in order, and how near that comes."""
    spans = [text.between(mention.start, mention.end) for text, mention in mentions]
    firsts = np.array([span.start for span in spans])
    ends = np.array([span.stop for span in spans])
    lefts = (firsts - _NEARBY).clip(min=0)
    words = [text.places[a : b + _NEARBY] for (text, _), a, b in zip(mentions, lefts, ends, strict=True)]
    by_mention = Runs(np.array(list(map(len, words))))
    owners = by_mention.owner
    around = ranges(lefts, by_mention.sizes)
    distances = np.maximum(firsts[owners] - 1 - around, around - ends[owners]).clip(min=0)
    keys, numbers = np.unique(owners << 32 | np.concatenate(words) + offsets[owners], return_inverse=True)
    nearness = np.zeros(len(keys))
    np.maximum.at(nearness, numbers, np.exp(-distances / _FADING))
    return keys, nearness
