"""What the language says of the words in which a mention and a name differ."""

import numpy as np
import torch
from torch.nn import functional as F

from kbexpand.linking.features.alignment import Match, Side, WordAlignment
from kbexpand.linking.features.pairs import Columns, runs
from kbexpand.model.base import Model
from kbexpand.store.arrays import ranges
from kbexpand.text.lexicon import Lexicon, WordKind

_SHORTEST_WORD = 4
"""A shorter one that resembles another is an abbreviation, whatever the dictionary says."""
_CENTRE_STRIDE = 100
"""One in so many of the base's tokens gives the centre of their embeddings."""


def dictionary_features(alignment: WordAlignment, lexicon: Lexicon) -> Columns:
    """A word that resembles another is a slip of the fingers only if it is no word itself."""
    mention = alignment.mention
    name = alignment.name
    vocabulary = alignment.vocabulary
    kinds = np.array(list(map(lexicon.kind, vocabulary)))
    is_long = np.array([len(word) >= _SHORTEST_WORD and word.isalpha() for word in vocabulary])
    is_known = is_long & (kinds != WordKind.UNKNOWN)
    is_unknown = is_long & (kinds == WordKind.UNKNOWN)
    is_proper = kinds == WordKind.PROPER
    resembles = ~mention.unmatched & (mention.match < Match.SAME)
    another_word = resembles & is_known[mention.words] & is_known[mention.partner]
    proper_in_mention = mention.max_per_pair(mention.unmatched & mention.in_head & is_proper[mention.words])
    proper_in_name = name.max_per_pair(name.unmatched & name.in_head & is_proper[name.words])
    return {
        "another_word": mention.max_per_pair(another_word),
        "misspelt_word": mention.max_per_pair((mention.match == Match.RESPELT) & is_unknown[mention.words]),
        "unmatched_proper": proper_in_mention,
        "missing_proper": proper_in_name,
        "unmatched_unknown": mention.max_per_pair(mention.unmatched & is_unknown[mention.words]),
        "known_surface": mention.sum_per_pair(is_known[mention.words]) / mention.sizes,
    }


def synonym_features(alignment: WordAlignment, rarities: np.ndarray, model: Model) -> Columns:
    """A word that the other side lacks may have a synonym there, as 'renal' has in 'kidney'."""
    mention = alignment.mention
    name = alignment.name
    left = np.flatnonzero(mention.match < Match.SAME)
    partners = name.sizes[mention.pair[left]]
    _, meetings = runs(partners)
    right = ranges(name.firsts[mention.pair[left]], partners)
    is_free = name.match[right] < Match.SAME
    left = left[meetings][is_free]
    right = right[is_free]
    cosines = _cosines(alignment.vocabulary, mention.words[left], name.words[right], model)
    of_mention = _nearest(mention, left, cosines)
    of_name = _nearest(name, right, cosines)
    return {
        "mention_meant": _weighted_mean(mention, of_mention, rarities),
        "name_meant": _weighted_mean(name, of_name, rarities),
        "worst_meant": 1 - mention.max_per_pair(1 - of_mention),
    }


@torch.no_grad()
def _cosines(vocabulary: list[str], first: np.ndarray, second: np.ndarray, model: Model) -> np.ndarray:
    """Return the cosine of each two words, by the embeddings of their tokens."""
    if not len(first):
        return np.empty(0, np.float32)
    table = model.description.transformer.words.weight

    def embedded(numbers: np.ndarray) -> torch.Tensor:
        tokens = [model.tokenizer.word_tokens(vocabulary[number]) for number in numbers.tolist()]
        starts, _ = runs(np.array(list(map(len, tokens))))
        ids = torch.tensor([id_ for of_word in tokens for id_ in of_word], device=table.device)
        means = F.embedding_bag(ids, table, torch.from_numpy(starts).to(table.device)).float()
        return F.normalize(means - table[::_CENTRE_STRIDE].float().mean(dim=0))

    rows, row_of = np.unique(first, return_inverse=True)
    columns, column_of = np.unique(second, return_inverse=True)
    return (embedded(rows) @ embedded(columns).T).cpu().numpy()[row_of, column_of]


def _nearest(side: Side, places: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    nearest = (side.match == Match.SAME).astype(np.float32)
    np.maximum.at(nearest, places, cosines)
    return nearest


def _weighted_mean(side: Side, values: np.ndarray, rarities: np.ndarray) -> np.ndarray:
    weights = rarities[side.words]
    return side.sum_per_pair(weights * values) / side.sum_per_pair(weights).clip(min=1e-6)
