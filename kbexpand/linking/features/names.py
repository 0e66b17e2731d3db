"""The features that compare a mention with a candidate's names, each as a whole."""

import re
from functools import lru_cache

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA, Indel

from kbexpand.linking.features.pairs import spread
from kbexpand.linking.features.registry import Column, Group
from kbexpand.linking.features.spelling import NameLikeness
from kbexpand.model.scorer.monotone import DOWN, UP
from kbexpand.text.folding import fold, folded_key
from kbexpand.text.names import unqualified
from kbexpand.text.short_forms import bare, initials

NAMES = Group[NameLikeness]("name")
feature = NAMES.feature

_CODE = re.compile(r"[^\s,;/()]*\d[^\s,;/()]*")
_LONGEST_NAME = 400
_MOST_SLIPS = 2
_WHOLE = 0.999
_TEMPERATURE = 0.1
"""A lead of so much in a cosine multiplies a candidate's share by e."""


@feature(UP)
def same_name(names: NameLikeness) -> Column:
    """The mention is its main name. The case of the first letter does not count."""
    pairs = names.pairs
    both = pairs.beside([query.name for query in pairs.queries], [entity.name for entity in pairs.entities])
    return np.array([asked[1:] == held[1:] and folded_key(asked) == folded_key(held) for asked, held in both])


@feature(UP)
def known_name(names: NameLikeness) -> Column:
    """The mention has the words of one of its names."""
    return names.pairs.matches["named"] > 0


@feature(UP)
def named(names: NameLikeness) -> Column:
    """It goes by this name, and is not merely like it."""
    return names.pairs.named


@feature(UP)
def short_name(names: NameLikeness) -> Column:
    """The mention is its surname, or its abbreviation."""
    return np.concatenate([candidates.found_by["short names"] for candidates in names.pairs.retrieved])


@feature(UP)
def acronym(names: NameLikeness) -> Column:
    """The mention is its initials."""
    pairs = names.pairs
    letters = ["".join(fold(query.surface)) if query.surface.isupper() else "" for query in pairs.queries]
    both = pairs.beside(letters, [entity.name for entity in pairs.entities])
    return np.array([bool(asked) and asked in initials(fold(unqualified(held))) for asked, held in both])


@feature(UP)
def written(names: NameLikeness) -> Column:
    """Its name is written alike, in case and punctuation too."""
    return names.written


@feature(UP)
def typo(names: NameLikeness) -> Column:
    """Its name is at most two typing slips away."""
    mentions = ["".join(fold(bare(query.name))) for query in names.pairs.queries]
    held = [name.replace(" ", "") for name in names.best_folded]
    slips = process.cpdist(
        spread(mentions, names.pairs.query), held, scorer=OSA.distance, score_cutoff=_MOST_SLIPS
    )
    lengths = names.pairs.of_queries(map(len, mentions)).clip(min=1)
    return (slips <= _MOST_SLIPS) * (1 - 2 * slips / lengths).clip(min=0)


@feature(UP)
def same_code(names: NameLikeness) -> Column:
    """Its name has the mention's model number.

    That is one identifier however it is split: 'wh1000xm4' is in 'WH-1000 XM4'.
    """
    mentions = [(_codes(query.name), "".join(fold(query.name))) for query in names.pairs.queries]
    lengths = np.zeros(len(names.pairs))
    for pair, (asked, letters) in enumerate(spread(mentions, names.pairs.query)):
        held = _codes(names.best[pair])
        if asked or held:
            name = names.best_folded[pair].replace(" ", "")
            shared = [code for code in held if code in letters] + [code for code in asked if code in name]
            lengths[pair] = max(map(len, shared), default=0)
    return np.log1p(lengths)


@lru_cache(maxsize=20_000)
def _codes(name: str) -> list[str]:
    opening = name[:_LONGEST_NAME]
    matches = _CODE.findall(opening) if any(map(str.isdecimal, opening)) else ()
    codes = ("".join(fold(match)) for match in matches)
    return [code for code in codes if len(code) > 3]


@feature(UP)
def spelling(names: NameLikeness) -> Column:
    """One of its names is spelt like the mention."""
    return names.spelling


@feature(UP)
def spelling_name(names: NameLikeness) -> Column:
    """Its main name is spelt like the mention."""
    return names.spelling_name


@feature(UP)
def spelling_part(names: NameLikeness) -> Column:
    """One of its names is spelt like a piece of the mention."""
    return names.spelling_part


@feature(UP)
def same_part(names: NameLikeness) -> Column:
    """One of its names is the mention, or a whole piece of it."""
    return names.spelling_part > _WHOLE


@feature(UP)
def spelling_any(names: NameLikeness) -> Column:
    """Its names have the mention's letters between them."""
    return names.spelling_any


@feature(UP)
def spelling_share(names: NameLikeness) -> Column:
    """No other candidate's name is spelt nearly so like the mention."""
    return names.pairs.by_query.softmax(names.spelling_part / _TEMPERATURE)


@feature(UP)
def meaning(names: NameLikeness) -> Column:
    """One of its names means what the mention does."""
    return names.meaning


@feature(UP)
def meaning_mean(names: NameLikeness) -> Column:
    """All its names are near the mention in meaning."""
    return names.meaning_mean


@feature(UP)
def meaning_centred(names: NameLikeness) -> Column:
    """Its name means what sets the mention apart from the other candidates."""
    return names.meaning_centred


@feature(UP)
def meaning_share(names: NameLikeness) -> Column:
    """No other candidate's name is nearly so close to the mention in meaning."""
    return names.pairs.by_query.softmax(names.meaning_centred / _TEMPERATURE)


@feature(DOWN)
def sibling_letters(names: NameLikeness) -> Column:
    """Another entity's name is spelt nearly like its name.

    A namesake does not count.
    """
    found = []
    for query in range(len(names.pairs.queries)):
        siblings = names.best_folded[names.pairs.by_query.span(query)]
        likeness = process.cdist(siblings, siblings, scorer=Indel.normalized_similarity)
        found.append((likeness * (likeness < 1)).max(axis=1))
    return np.concatenate(found)


@feature(UP, topic="counts")
def names(names: NameLikeness) -> Column:
    """It has many names."""
    return np.log(names.counts)
