"""The features of what is left over when a mention is aligned, word by word, with a candidate's best name."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional as F

from kbexpand.linking.catalogue import lexicon_for
from kbexpand.linking.features.alignment import Match, Side, WordAlignment
from kbexpand.linking.features.differences import difference_costs
from kbexpand.linking.features.pairs import Runs, spread
from kbexpand.linking.features.registry import Column, Group
from kbexpand.linking.features.shared_words import Bags, DocumentWords
from kbexpand.linking.features.spelling import NameLikeness
from kbexpand.model.base import Model
from kbexpand.model.scorer.monotone import DOWN, FREE, UP
from kbexpand.store.likeness import rarity, term_counts
from kbexpand.store.view import View
from kbexpand.text.folding import stem
from kbexpand.text.grams import word_terms
from kbexpand.text.lexicon import WordKind
from kbexpand.text.words import word_key

_SHORTEST_WORD = 4
"""A shorter one that resembles another is an abbreviation, whatever the dictionary says."""
_CENTRE_STRIDE = 100
"""One in so many of the base's tokens gives the centre of their embeddings."""
_LARGE = 500
"""Beyond so many entities, the size of a catalogue changes no score."""
_COSTLIEST = 5
_SLIGHT = 0.2
"""It is added to the weight of the unmatched words, since a share of light ones says little."""


class Words:
    """Each pair's alignment, with what the catalogue, the language and the scorer know of its words."""

    def __init__(self, names: NameLikeness, texts: Sequence[DocumentWords], view: View, model: Model) -> None:
        """`texts` has each query's document."""
        self.pairs = names.pairs
        self.written = names.written
        self.texts = texts
        self.view = view
        self.model = model
        mentions = spread([query.name for query in self.pairs.queries], self.pairs.query)
        alignment = WordAlignment(mentions, names.best)
        self.mention = alignment.mention
        self.name = alignment.name
        self.vocabulary = alignment.vocabulary
        self.is_number = alignment.is_number

        terms = word_terms([word or "-" for word in self.vocabulary])
        self.in_catalogue = term_counts(view, terms) > 0
        """For each word of the vocabulary, whether any of the knowledge base's names has it."""
        rarities = rarity(view, terms)
        self.mention_rarity = rarities[self.mention.words]
        self.name_rarity = rarities[self.name.words]
        """A word weighs more the fewer of those names have it."""

        lexicon = lexicon_for(model, view)
        self.in_dictionary = np.array(
            [
                len(word) >= _SHORTEST_WORD and lexicon.kind(word) != WordKind.UNKNOWN
                for word in self.vocabulary
            ]
        )
        self.mention_costs, self.name_costs = difference_costs(model.scorer.differences, alignment, lexicon)

    @cached_property
    def meant(self) -> tuple[np.ndarray, np.ndarray]:
        """For each word of the mentions, and of the names, its best cosine to a spare word of the other."""
        mention = self.mention
        name = self.name
        left = np.flatnonzero(mention.match < Match.SAME)
        right = name.by_pair.places(mention.pair[left])
        left = np.repeat(left, name.by_pair.sizes[mention.pair[left]])
        is_spare = name.match[right] < Match.SAME
        left = left[is_spare]
        right = right[is_spare]
        of_mention = (mention.match == Match.SAME).astype(np.float32)
        of_name = (name.match == Match.SAME).astype(np.float32)
        if len(left):
            cosines = _cosines(self, mention.words[left], name.words[right])
            np.maximum.at(of_mention, left, cosines)
            np.maximum.at(of_name, right, cosines)
        return of_mention, of_name


WORDS = Group[Words]("name")
feature = WORDS.feature


@feature(UP)
def mention_matched(words: Words) -> Column:
    """Its name has the mention's words."""
    return _weighted_mean(words.mention, words.mention_rarity, ~words.mention.unmatched)


@feature(UP)
def name_matched(words: Words) -> Column:
    """The mention has the words of its name."""
    return _weighted_mean(words.name, words.name_rarity, ~words.name.unmatched)


def _weighted_mean(side: Side, weights: np.ndarray, values: np.ndarray) -> Column:
    return side.by_pair.sum(weights * values) / side.by_pair.sum(weights).clip(min=1e-6)


@feature(UP)
def rare_shared(words: Words) -> Column:
    """Its name shares words with the mention that are rare in the language."""
    mention = words.mention
    in_language = np.array(list(map(words.model.tokenizer.rarity, words.vocabulary)))
    return np.log1p(mention.by_pair.sum(in_language[mention.words] * mention.match / Match.SAME))


@feature(DOWN)
def unmatched_name_head(words: Words) -> Column:
    """Its name has a rare word, before any qualifier, that the mention lacks."""
    name = words.name
    return name.by_pair.max(words.name_rarity * name.unmatched * name.in_head)


@feature(DOWN)
def unmatched_capital(words: Words) -> Column:
    """Its name lacks a rare word that the mention writes with a capital."""
    mention = words.mention
    return mention.by_pair.max(words.mention_rarity * mention.unmatched * mention.capitalised)


@feature(DOWN)
def unmatched_known(words: Words) -> Column:
    """Its name lacks a word of the mention that tells other entities apart."""
    mention = words.mention
    differs = mention.match < Match.SAME
    return mention.by_pair.max(words.mention_rarity * differs * words.in_catalogue[mention.words])


@feature(DOWN)
def other_number(words: Words) -> Column:
    """Its name lacks a number of the mention."""
    return _has_unmatched_number(words.mention, words)


@feature(DOWN)
def substituted_number(words: Words) -> Column:
    """Its name has another number than the mention."""
    return _has_unmatched_number(words.mention, words) & _has_unmatched_number(words.name, words)


def _has_unmatched_number(side: Side, words: Words) -> Column:
    return side.by_pair.max(side.unmatched & words.is_number[side.words])


@feature(DOWN)
def worst_mention_word(words: Words) -> Column:
    """The mention has a word that its name lacks, of a kind that matters."""
    return words.mention.by_pair.max(words.mention_costs)


@feature(DOWN)
def worst_name_word(words: Words) -> Column:
    """Its name has a word that the mention lacks, of a kind that matters."""
    return words.name.by_pair.max(words.name_costs)


@feature(DOWN)
def substituted(words: Words) -> Column:
    """Its name is nearly the mention, but has another word in place of one that matters."""
    least = np.minimum(worst_mention_word(words), worst_name_word(words))
    return least.clip(max=_COSTLIEST) * words.written**2


@feature(DOWN)
def worst_respelling(words: Words) -> Column:
    """A word of its name only resembles the mention's, and differs in a way that matters."""
    in_mention = words.mention.by_pair.max(words.mention_costs * ~words.mention.unmatched)
    in_name = words.name.by_pair.max(words.name_costs * ~words.name.unmatched)
    return in_mention + in_name


@feature(DOWN)
def another_word(words: Words) -> Column:
    """A word of its name resembles the mention's, and the dictionary has both, so it is no slip."""
    mention = words.mention
    resembles = ~mention.unmatched & (mention.match < Match.SAME)
    are_words = words.in_dictionary[mention.words] & words.in_dictionary[mention.partner]
    return mention.by_pair.max(resembles & are_words)


@feature(UP)
def worst_meant(words: Words) -> Column:
    """Its name has each word of the mention, or one that means the same."""
    of_mention, _ = words.meant
    return 1 - words.mention.by_pair.max(1 - of_mention)


@feature(UP)
def name_meant(words: Words) -> Column:
    """The mention has the words of its name, or ones that mean the same."""
    _, of_name = words.meant
    return _weighted_mean(words.name, words.name_rarity, of_name)


@torch.no_grad()
def _cosines(words: Words, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cosine of each two words of the vocabulary, by the embeddings of their tokens."""
    table = words.model.description.transformer.words.weight
    centre = table[::_CENTRE_STRIDE].float().mean(dim=0)

    def embedded(numbers: np.ndarray) -> torch.Tensor:
        tokens = list(map(words.model.tokenizer.word_tokens, spread(words.vocabulary, numbers)))
        starts = torch.from_numpy(Runs(np.array(list(map(len, tokens)))).firsts)
        ids = torch.tensor([id_ for of_word in tokens for id_ in of_word])
        means = F.embedding_bag(ids.to(table.device), table, starts.to(table.device))
        return F.normalize(means.float() - centre)

    rows, row_of = np.unique(first, return_inverse=True)
    columns, column_of = np.unique(second, return_inverse=True)
    return (embedded(rows) @ embedded(columns).T).cpu().numpy()[row_of, column_of]


@feature(UP)
def surface_described(words: Words) -> Column:
    """Its description or its attributes have the mention's other words."""
    mention = words.mention
    descriptions = Bags([entity.words.description for entity in words.pairs.entities])
    keys = np.array(list(map(word_key, words.vocabulary)))
    is_described = descriptions.find(words.pairs.entity[mention.pair], keys[mention.words]) >= 0
    return _share_of_rest(mention, words.mention_rarity, is_described)


@feature(UP, topic="context")
def name_in_text(words: Words) -> Column:
    """The text has the other words of its name."""
    name = words.name
    documents = spread([text.stems for text in words.texts], words.pairs.query[name.pair])
    stems = spread(list(map(stem, words.vocabulary)), name.words)
    is_said = np.fromiter(map(set.__contains__, documents, stems), bool)
    return _share_of_rest(name, words.name_rarity, is_said)


def _share_of_rest(side: Side, rarities: np.ndarray, is_marked: np.ndarray) -> Column:
    weights = rarities * (1 - side.match / Match.SAME)
    return side.by_pair.sum(weights * is_marked) / (side.by_pair.sum(weights) + _SLIGHT)


@feature(FREE, topic="mention")
def known_surface(words: Words) -> Column:
    """The mention's words are in the dictionary."""
    mention = words.mention
    return mention.by_pair.sum(words.in_dictionary[mention.words]) / mention.by_pair.sizes


@feature(FREE, topic="mention")
def catalogue_size(words: Words) -> Column:
    """The catalogue is large.

    In a small one, any name that is like the mention stands out, and every word seems rare.
    """
    return np.full(len(words.pairs), np.log(min(len(words.view), _LARGE)))
