"""The features from words that a candidate's evidence shares with the document."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain

import numpy as np

from kbexpand.linking.features.pairs import Columns, Pairs, find, runs
from kbexpand.linking.reading import Reading
from kbexpand.linking.retrieve.queries import Query
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.records.core import Mention
from kbexpand.store.arrays import ranges
from kbexpand.store.rows import unit
from kbexpand.text.folding import fold, stem
from kbexpand.text.words import WORD, neighbour_keys, word_key

_CODE_REACH = 200
"""The opening words of a document, in which a model number may stand apart from its mention."""
_REACH, _FADING = 40, 12.0
"""Words on each side of a mention that are near it, and the distance at which one counts 1 / e."""


class Bags:
    """Several bags of words, each of them its keys in order."""

    def __init__(self, bags: Sequence[np.ndarray]) -> None:
        self.sizes, self.keys = np.array(list(map(len, bags))), np.concatenate(bags).astype(np.int64)
        self.firsts, owners = runs(self.sizes)
        self._everything = owners << 32 | self.keys

    def find(self, bags: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The index in `self.keys` of each key in its bag, or -1."""
        return find(self._everything, bags << 32 | keys)

    def hold(self, bags: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return self.find(bags, keys) >= 0


class DocumentWords:
    def __init__(self, reading: Reading, tokenizer: Tokenizer) -> None:
        self.reading, self.text = reading, reading.detected.text
        self.topic = unit(
            reading.slots.windows[[window.mentions[0] for window in reading.windows]].sum(axis=0)
        )
        words, self.starts = zip(
            *[(m[0], m.start()) for m in WORD.finditer(self.text)] or [("", 0)], strict=True
        )
        keys = np.array(list(map(word_key, words)))
        self.keys, firsts, self.places = np.unique(keys, return_index=True, return_inverse=True)
        """Each distinct key, and for each word the index of its own."""
        self.folded = list(map(fold, words))
        self.stems = set(map(stem, set(chain.from_iterable(self.folded))))
        self.letters = "".join(chain.from_iterable(self.folded[:_CODE_REACH]))
        self.rarity = np.array([tokenizer.rarity(words[index]) for index in firsts.tolist()])

    def mentions(self, query: Query) -> list[Mention]:
        return [self.reading.detected.mentions[number] for number in query.mentions]

    def between(self, start: int, end: int) -> tuple[int, int]:
        """The words that begin in this span of characters."""
        return bisect_left(self.starts, start), bisect_left(self.starts, end)


def shared_word_features(pairs: Pairs, texts: Sequence[DocumentWords]) -> Columns:
    """For each cell. `texts` has each query's document. The surface's own words do not count."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    said, document = Bags([text.keys for text in numbers]), np.array([numbers[text] for text in texts])
    rarity = np.concatenate([text.rarity for text in numbers])
    surfaces = Bags([np.array(sorted(map(word_key, WORD.findall(q.surface))), int) for q in pairs.queries])
    mentions = [
        (text, m) for query, text in zip(pairs.queries, texts, strict=True) for m in text.mentions(query)
    ]
    nearby, nearness = _nearness(mentions, said.firsts[document[pairs.mention_query]])
    described, linked, neighbours = map(Bags, zip(*(entity.words for entity in pairs.entities), strict=True))
    found = {}
    for name, bags in (("description_words", described), ("sentence_words", linked)):
        sizes = bags.sizes[pairs.entity]
        keys, owners = bags.keys[ranges(bags.firsts[pairs.entity], sizes)], runs(sizes)[1]
        places = said.find(document[pairs.query[owners]], keys)
        shared = np.flatnonzero(places >= 0)
        shared = shared[~surfaces.hold(pairs.query[owners[shared]], keys[shared])]
        places, owners = places[shared], owners[shared]
        scales = np.sqrt(20 / (sizes + 10.0))  # A large bag shares words by chance.
        found[name] = np.log1p(np.bincount(owners, rarity[places], len(pairs)) * scales)[pairs.cell_pair]
        counts = np.bincount(owners, minlength=len(pairs))
        places = places[ranges(runs(counts)[0][pairs.cell_pair], counts[pairs.cell_pair])]
        cells = runs(counts[pairs.cell_pair])[1]
        weights = (
            rarity[places] * np.append(nearness, 0)[find(nearby, pairs.cell_mention[cells] << 32 | places)]
        )
        found[f"{name}_near"] = np.log1p(
            np.bincount(cells, weights, len(pairs.cell_pair)) * scales[pairs.cell_pair]
        )
    beside = np.array([neighbour_keys(text.text, m.start, m.end) for text, m in mentions])
    for name, keys in zip(("word_before", "word_after"), beside.T, strict=True):
        found[name] = neighbours.hold(pairs.entity[pairs.cell_pair], keys[pairs.cell_mention])
    return found


def _nearness(
    mentions: Sequence[tuple[DocumentWords, Mention]], offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each mention's number joined to each nearby word's index, in order, and how near that word comes."""
    firsts, lasts = np.array([text.between(mention.start, mention.end) for text, mention in mentions]).T
    lefts = (firsts - _REACH).clip(min=0)
    places = [text.places[a : b + _REACH] for (text, _), a, b in zip(mentions, lefts, lasts, strict=True)]
    sizes = np.array(list(map(len, places)))
    owners, around = runs(sizes)[1], ranges(lefts, sizes)
    distances = np.maximum(firsts[owners] - 1 - around, around - lasts[owners]).clip(min=0)
    keys, numbers = np.unique(owners << 32 | np.concatenate(places) + offsets[owners], return_inverse=True)
    np.maximum.at(nearness := np.zeros(len(keys)), numbers, np.exp(-distances / _FADING))
    return keys, nearness
