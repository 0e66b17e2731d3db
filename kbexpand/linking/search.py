"""Finding entities by id, by name, by spelling and by meaning, with the retrievers that linking uses."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import OSA

from kbexpand.linking.results import to_link
from kbexpand.linking.retrieve.by_name import matches_of
from kbexpand.linking.retrieve.queries import Query
from kbexpand.linking.sentences import embed
from kbexpand.model.base import Model
from kbexpand.records.core import Link
from kbexpand.store.likeness import names_at, nearest_names, spelt_like
from kbexpand.store.rows import combine, unit
from kbexpand.store.view import RowAddress, View
from kbexpand.text.folding import fold

_SPELLINGS = 200
"""At least so many of the names that are spelt most like the text are compared with it."""


class Results(NamedTuple):
    """One page of a search."""

    entities: list[Link]
    matches: int
    """How many entities, on all pages together, match by id or by name. They come before the others."""
    next: int | None
    """The offset of the next page, if there is one."""


def search(model: Model, view: View, text: str, limit: int, unfinished: bool = False) -> list[Link]:
    """Return the entities that fit a text best. Its last word may be `unfinished`."""
    return search_page(model, view, text, limit, unfinished=unfinished).entities


def search_page(
    model: Model,
    view: View,
    text: str,
    limit: int,
    offset: int = 0,
    similar: bool = True,
    unfinished: bool = False,
) -> Results:
    """The entities that match the text and then, with `similar`, those that are only like it.

    The order does not depend on `offset`, so pages of one size neither repeat nor skip an entity.
    """
    text = text.strip()
    if not text or limit < 1:
        return Results([], 0, None)
    (embedding,) = embed(model, [text])
    alike = _alike(view, text, embedding, 2 * limit + 20)
    matching = dict.fromkeys([*_named(view, text, embedding, unfinished), *_nearly_named(view, text, alike)])
    ranked = list(matching | dict.fromkeys(alike if similar else ()))
    end = offset + limit
    addresses = ranked[offset:end]
    stored = view.stored(addresses)
    cosines = unit(combine(view.vectors(addresses))) @ embedding if addresses else []
    links = [to_link(stored[a], float(cosine)) for a, cosine in zip(addresses, cosines, strict=True)]
    return Results(links, len(matching), end if end < len(ranked) else None)


def _named(view: View, text: str, embedding: np.ndarray, unfinished: bool) -> list[RowAddress]:
    """The entity with this id, those with this name or such a label, and those with a name that begins so.

    Unless the text is `unfinished`, a beginning counts only while it is one word.
    """
    exact = view.name_matches(text)
    matches = matches_of(Query(text, text, embedding, embedding), view)
    named = sorted(
        matches,
        key=lambda a: (a not in exact, -matches[a].links, not matches[a].named, -matches[a].weight, a),
    )
    named += view.labelled_as(text)
    begun = view.beginning_with(text) if unfinished or len(fold(text)) == 1 else {}
    named += sorted(begun, key=lambda a: (-begun[a].weight, len(view.fact(a, "name")), a))
    return [*_with_id(view, text), *named]


def _with_id(view: View, text: str) -> list[RowAddress]:
    """Return the entity with this id, and then those whose id differs from it only in letter case."""
    ids = [text]
    for part in view.parts.values():
        held = part.shard.facts["id"]
        as_long = held.filter(pc.equal(pc.binary_length(held), len(text.encode())))
        ids += as_long.filter(pc.equal(pc.utf8_lower(as_long), text.lower())).to_pylist()
    found = view.resolve(ids)
    return [found[id_] for id_ in ids if id_ in found]


def _nearly_named(view: View, text: str, alike: Sequence[RowAddress]) -> list[RowAddress]:
    """Those of `alike` with a name that has each word of the text, begun or misspelt."""
    if not alike or not (words := fold(text)):
        return []
    addresses = sorted(alike)
    names = names_at(view, addresses)
    folded = iter(names.texts["folded"].to_pylist())
    fitting = {
        address
        for address, count in zip(addresses, names.counts, strict=True)
        for name in islice(folded, count)
        if _is_meant("".join(words), name.replace(" ", ""))
        or all(any(_is_meant(word, held) for held in name.split()) for word in words)
    }
    return [address for address in alike if address in fitting]


def _is_meant(typed: str, word: str) -> bool:
    """Four letters allow one slip, and eight allow two. A number with another digit is another number."""
    slips = min(2, len(typed) // 4) if typed.isalpha() else 0
    return word.startswith(typed) or OSA.distance(typed, word, score_cutoff=slips) <= slips


def _alike(view: View, text: str, embedding: np.ndarray, count: int) -> list[RowAddress]:
    """By the best of its likeness to an entity's description, and to any name in meaning and spelling."""
    found = (
        view.nearest(embedding[None], count),
        nearest_names(view, embedding[None], count),
        spelt_like(view, [text], max(count, _SPELLINGS)),
    )
    addresses = sorted({address for (address_list,) in found for address in address_list})
    if not addresses:
        return []
    names = names_at(view, addresses)
    folded = names.texts["folded"].to_pylist()
    spelt = process.cdist([" ".join(fold(text))], folded, scorer=OSA.normalized_similarity)[0]
    by_name = np.maximum.reduceat(
        np.maximum(unit(names.codes) @ embedding, spelt), names.counts.cumsum() - names.counts
    )
    by_description = unit(combine(view.vectors(addresses))) @ embedding
    # The description breaks ties between namesakes.
    scores = np.maximum(by_name, by_description) + by_description / 4
    return [addresses[index] for index in np.argsort(-scores, kind="stable")]
