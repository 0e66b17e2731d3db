"""Whether a query is a candidate's name, and how nearly."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA, Indel

from kbexpand.linking.features.pairs import Columns, Pairs, spread
from kbexpand.linking.features.shared_words import DocumentWords
from kbexpand.linking.features.spelling import BestNames
from kbexpand.text.folding import fold, folded_key
from kbexpand.text.names import unqualified
from kbexpand.text.short_forms import bare, initials

_CODE = re.compile(r"[^\s,;/()]*\d[^\s,;/()]*")


def identity_features(pairs: Pairs, best: BestNames) -> Columns:
    queries, entities = pairs.queries, pairs.entities
    keys, words = [folded_key(q.name) for q in queries], [fold(bare(q.name)) for q in queries]
    own_keys, own_words, qualified = zip(*(_forms(entity.name) for entity in entities), strict=True)
    joined, letters = list(map("".join, words)), [name.replace(" ", "") for name in best.folded]
    same_key = np.array([a == b for a, b in pairs.beside(keys, own_keys)])
    bare_name = np.array([a == b for a, b in pairs.beside(joined, list(map("".join, own_words)))])
    same_rest = [
        a == b for a, b in pairs.beside([q.name[1:] for q in queries], [e.name[1:] for e in entities])
    ]
    slips = process.cpdist(spread(joined, pairs.query), letters, scorer=OSA.distance, score_cutoff=3)
    named, length = pairs.matches["named"] > 0, pairs.of_queries(map(len, keys))
    uncounted = pairs.of_entities(entity.links is None and not entity.is_place for entity in entities)
    acronyms = [fold(query.surface) if query.surface.isupper() else () for query in queries]
    return {
        "same_name": same_key & same_rest,
        "same_key": same_key,
        "bare_name": bare_name,
        "known_name": named,
        "own_alias": (named & ~pairs.over_query(np.logical_or, bare_name)) * uncounted,
        "unmatched": ~pairs.named,
        "qualified": pairs.of_entities(qualified),
        "typo": np.where((slips > 0) & (slips < 3) & (length > 4), 1 - 2 * slips / length.clip(min=5), 0),
        "letters": process.cpdist(spread(keys, pairs.query), letters, scorer=Indel.normalized_similarity),
        "ends_name": np.array(
            [len(b) > len(a) and b[-len(a) :] == a for a, b in pairs.beside(words, own_words)]
        ),
        "acronym": np.array(
            [bool(a) and "".join(a) in initials(b) for a, b in pairs.beside(acronyms, own_words)]
        ),
        "upper_name": np.array([name.isupper() for name in best.texts]),
        "name_words": np.log1p([name.count(" ") + 1 for name in best.folded]),
        "name_letters": np.log1p(list(map(len, letters))),
        "defined": pairs.of_queries(query.name != query.surface for query in queries),
        "short_name": np.concatenate([candidates.found_by["short names"] for candidates in pairs.retrieved]),
    }


@lru_cache(maxsize=20_000)
def _forms(name: str) -> tuple[str, tuple[str, ...], bool]:
    """Its key, its words without a qualifier, and whether it has one."""
    return folded_key(name), fold(shorter := unqualified(name)), shorter != name


def code_features(pairs: Pairs, best: BestNames, texts: Sequence[DocumentWords]) -> Columns:
    """A model number is one identifier, however it is split: 'wh1000xm4' is in 'WH-1000 XM4'."""
    own = [
        (_codes(q.name), "".join(fold(q.name)), text) for q, text in zip(pairs.queries, texts, strict=True)
    ]
    rows = np.zeros((len(pairs), 4))
    for pair, ((asked, line, text), held) in enumerate(
        zip(spread(own, pairs.query), map(_codes, best.texts), strict=True)
    ):
        if asked or held:
            letters = best.folded[pair].replace(" ", "")
            same = [code for code in held if code in line] + [code for code in asked if code in letters]
            rows[pair] = (
                max(map(len, same), default=0),
                any(code not in letters for code in asked),
                any(code not in line for code in held),
                any(code not in line and code in text.letters for code in held),
            )
    rows[:, 0] = np.log1p(rows[:, 0])
    return dict(zip(("same_code", "other_code", "missing_code", "code_in_text"), rows.T, strict=True))


@lru_cache(maxsize=20_000)
def _codes(name: str) -> list[str]:
    matches = _CODE.findall(name[:400]) if any(map(str.isdecimal, name[:400])) else ()
    return [code for match in matches if len(code := "".join(fold(match))) > 3]
