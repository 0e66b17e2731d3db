"""Entities that are probably one thing under two ids."""

import json
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain, islice

import numpy as np

from kbexpand.linking.places.site import coordinates, kilometres
from kbexpand.linking.results import to_link
from kbexpand.records.core import Entity, Link
from kbexpand.store.rows import unit
from kbexpand.store.view import RowAddress, StoredEntity, View
from kbexpand.text.folding import stem_key
from kbexpand.text.names import unqualified

_ALIKE = 0.78
"""The cosine of two descriptions' estimates above which namesakes are likely the same."""
_APART = 2.0
"""Kilometres that make two places of namesakes."""
_NAMESAKES = 200
_COMPARED = 20
_REPORTED = 3


def duplicates(view: View, entities: Sequence[Entity]) -> dict[str, list[Link]]:
    """For each of these stored entities that has any, the others that share a name and say the same of it.

    Only a few namesakes of each are compared, so the cost does not grow with the KB. A name may differ as
    much as `exact_names` allows in linking: 'Acme, Inc.' is a namesake of 'ACME'.
    """
    located = view.resolve(entity.id for entity in entities)
    found = {}

    @cache
    def namesakes(name: str) -> list[RowAddress]:
        newest = islice(reversed(view.stem_matches(name).items()), _NAMESAKES)
        exact = islice(reversed(view.name_matches(name).items()), _NAMESAKES)
        return list({address for address, match in chain(exact, newest) if match.named})

    @lru_cache(maxsize=64)
    def embeddings(name: str) -> np.ndarray:
        return unit(view.vectors(namesakes(name))[:, 0])

    stored = cache(lambda address: view.stored([address])[address])
    for entity in (entity for entity in entities if entity.id in located):
        itself = located[entity.id]
        cosines = dict[RowAddress, float]()
        for name in dict.fromkeys([entity.name, unqualified(entity.name), *entity.aliases[:_COMPARED]]):
            if namesakes(name) not in ([], [itself]):
                alike = embeddings(name) @ unit(view.vectors([itself])[0, 0])
                cosines |= {namesakes(name)[n]: float(alike[n]) for n in np.argsort(-alike)[:_COMPARED]}
        nearest = sorted(cosines.keys() - {itself}, key=lambda address: (-cosines[address], address))[
            :_COMPARED
        ]
        same = (to_link(stored(a), cosines[a]) for a in nearest if is_same(entity, stored(a), cosines[a]))
        likely = list(islice(same, _REPORTED))
        if likely:
            found[entity.id] = likely
    return found


def duplicate_warning(entity_id: str, others: Sequence[Link]) -> str:
    """Return the words that tell a user of these likely duplicates."""
    ids = " or ".join(repr(other.id) for other in others)
    return f"{entity_id!r} is likely a duplicate of {ids}. If it is, merge them."


def is_same(entity: Entity, other: StoredEntity, cosine: float) -> bool:
    """Tell whether a new entity is likely to be a stored one of the same name."""
    if other.extras and set(entity.same_as) & set(json.loads(other.extras)["same_as"]):
        return True
    here = entity.location
    if here and kilometres(np.array([[here.lat, here.lon]]), coordinates([other]))[0, 0] > _APART:
        return False
    if stem_key(other.name) == stem_key(entity.name):
        # With nothing said of one of them, nothing tells the two apart.
        return cosine > _ALIKE or not (other.described and (entity.description or entity.attributes))
    both_qualified = unqualified(other.name) != other.name and unqualified(entity.name) != entity.name
    return cosine > _ALIKE and not both_qualified
