"""What is left over when a mention is aligned with each candidate's best name, and how much it matters."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel

from kbexpand.linking.catalogue import lexicon_for
from kbexpand.linking.features.alignment import Match, Side, WordAlignment
from kbexpand.linking.features.differences import difference_costs
from kbexpand.linking.features.pairs import Columns, Pairs, spread
from kbexpand.linking.features.shared_words import DocumentWords
from kbexpand.linking.features.spelling import BestNames
from kbexpand.linking.features.vocabulary import dictionary_features, synonym_features
from kbexpand.model.base import Model
from kbexpand.model.scorer.earlier import default_scorer
from kbexpand.store.likeness import rarity, term_counts
from kbexpand.store.view import View
from kbexpand.text.folding import stem
from kbexpand.text.grams import word_terms


def aligned_features(
    pairs: Pairs, best: BestNames, texts: Sequence[DocumentWords], view: View, model: Model
) -> Columns:
    """Return a value for each pair. `texts` has each query's document."""
    mentions = spread([query.name for query in pairs.queries], pairs.query)
    alignment = WordAlignment(mentions, best.texts)
    terms = word_terms([word or "-" for word in alignment.vocabulary])
    rarities = rarity(view, terms)
    lexicon = lexicon_for(model, view)
    # An earlier release's scorer has no differences, and may leave places to the default.
    differences = model.scorer.differences or default_scorer().differences
    assert differences is not None
    costs = difference_costs(differences, alignment, lexicon)
    return {
        "written": process.cpdist(mentions, best.texts, scorer=Indel.normalized_similarity),
        "sibling_letters": _sibling_letters(pairs, best),
        **_unmatched(alignment, rarities),
        **_telling_apart(alignment, rarities, term_counts(view, terms) > 0, pairs),
        **_costs(alignment, rarities, costs, _is_in_document(alignment, pairs, texts)),
        **dictionary_features(alignment, lexicon),
        **synonym_features(alignment, rarities, model),
    }


def _unmatched(alignment: WordAlignment, rarities: np.ndarray) -> Columns:
    """Weigh the words that the other side lacks by how rare they are among the knowledge base's names."""
    mention = alignment.mention
    name = alignment.name
    mention_rarity = rarities[mention.words]
    name_rarity = rarities[name.words]
    in_mention_head = mention.max_per_pair(mention_rarity * mention.unmatched * mention.in_head)
    in_name_head = name.max_per_pair(name_rarity * name.unmatched * name.in_head)
    extra_number = mention.max_per_pair(mention.unmatched & alignment.is_number[mention.words])
    missing_number = name.max_per_pair(name.unmatched & alignment.is_number[name.words])
    return {
        "mention_matched": _matched_share(mention, mention_rarity),
        "name_matched": _matched_share(name, name_rarity),
        "head_matched": _matched_share(name, name_rarity * name.in_head),
        "unmatched_mention_head": in_mention_head,
        "unmatched_name_head": in_name_head,
        "unmatched_capital": mention.max_per_pair(mention_rarity * mention.unmatched * mention.capitalised),
        "substituted": np.minimum(in_mention_head, in_name_head),
        "substituted_number": extra_number * missing_number,
    }


def _matched_share(side: Side, weights: np.ndarray) -> np.ndarray:
    return side.sum_per_pair(weights * ~side.unmatched) / side.sum_per_pair(weights).clip(min=1e-6)


def _telling_apart(
    alignment: WordAlignment, rarities: np.ndarray, is_known: np.ndarray, pairs: Pairs
) -> Columns:
    """A word of the mention that other entities have in their names is one that matters in this catalogue."""
    mention = alignment.mention
    mention_rarity = rarities[mention.words]
    is_same = mention.match == Match.SAME
    word_of_query = pairs.query[mention.pair] * len(alignment.vocabulary) + mention.words
    a_rival_has_it = np.isin(word_of_query, word_of_query[is_same]) & ~is_same
    return {
        "unmatched_known": mention.max_per_pair(mention_rarity * mention.unmatched * is_known[mention.words]),
        "inexact_known": mention.max_per_pair(~mention.unmatched & ~is_same & is_known[mention.words]),
        "rival_word": mention.max_per_pair(mention_rarity * a_rival_has_it),
    }


def _costs(
    alignment: WordAlignment, rarities: np.ndarray, costs: list[np.ndarray], said: np.ndarray
) -> Columns:
    """`said` marks the names' words that the document has."""
    mention = alignment.mention
    name = alignment.name
    mention_costs, name_costs = costs
    rare_mention_costs = mention_costs * rarities[mention.words]
    rare_name_costs = name_costs * rarities[name.words]
    respelt_in_mention = mention.max_per_pair(mention_costs * ~mention.unmatched)
    respelt_in_name = name.max_per_pair(name_costs * ~name.unmatched)
    in_mention_head = mention.sum_per_pair(mention_costs * mention.in_head)
    in_name_head = name.sum_per_pair(name_costs * name.in_head)
    return {
        "mention_difference": mention.sum_per_pair(mention_costs),
        "name_difference": name.sum_per_pair(name_costs),
        "worst_mention_word": mention.max_per_pair(mention_costs),
        "worst_name_word": name.max_per_pair(name_costs),
        "worst_respelling": respelt_in_mention + respelt_in_name,
        "head_difference": in_mention_head + in_name_head,
        "rare_difference": mention.sum_per_pair(rare_mention_costs) + name.sum_per_pair(rare_name_costs),
        "unsaid_difference": name.sum_per_pair(rare_name_costs * ~said),
    }


def _is_in_document(alignment: WordAlignment, pairs: Pairs, texts: Sequence[DocumentWords]) -> np.ndarray:
    name = alignment.name
    documents = spread([text.stems for text in texts], pairs.query[name.pair])
    stems = spread(list(map(stem, alignment.vocabulary)), name.words)
    return np.fromiter(map(set.__contains__, documents, stems), bool)


def _sibling_letters(pairs: Pairs, best: BestNames) -> np.ndarray:
    """Return how nearly each candidate's best name is spelt like another's. A namesake does not count."""
    found = []
    for first, count in zip(pairs.firsts, pairs.sizes, strict=True):
        names = best.folded[first : first + count]
        likeness = process.cdist(names, names, scorer=Indel.normalized_similarity)
        found.append((likeness * (likeness < 1)).max(axis=1))
    return np.concatenate(found)
