"""The places that a surface may mean without having their name."""

from collections.abc import Iterator
from functools import cache

import regex

from kbexpand.linking.places.site import REGION, coordinates, in_gazetteer, kilometres, site
from kbexpand.store.view import RowAddress, StoredEntity, View
from kbexpand.text.names import normalise
from kbexpand.text.short_forms import POSSESSIVE
from kbexpand.text.word_lists import word_table

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー]")
_DESIGNATION = regex.compile(
    r"^(?:the )?(?:(?:city|town|state|province|republic|kingdom) of |downtown )?"
    r"| (?:city|township|state|province)$"
)
_DESIGNATED = (
    "{} county",
    "{} parish",
    "{} city",
    "{} township",
    "{} district",
    "county of {}",
    "province of {}",
)
_ENDINGS = {
    "n": [""],
    "an": ["", "o", "e"],
    "ian": ["", "a", "e", "y"],
    "ese": ["", "a"],
    "i": [""],
    "er": [""],
}
"""A demonym's ending, and what its place may end with instead."""
_SHORT_WORDS = {"co": "county", "n": "north", "s": "south", "e": "east", "w": "west"}
_WELL_KNOWN = 300_000
"""The population from which a town has a demonym."""
_LONGEST = 60
_BESIDE = 20
"""Kilometres."""


@cache
def place_names(table: str) -> dict[str, str]:
    """One of the English tables of places' other names, by the normalised name."""
    return {normalise(form): place for form, place in word_table(f"en/{table}").items()}


def place_forms(surface: str, view: View) -> dict[RowAddress, str]:
    """Each with the feature that says how it was found. Only a gazetteer's places are."""
    if len(surface) > _LONGEST or not view.has_places:
        return {}
    found: dict[RowAddress, str] = {}
    key = normalise(POSSESSIVE.sub("", surface))
    for name, how in _cut_down(key, view) if _UNSPACED.search(key) else _english(surface, key):
        entities = view.stored(_places_named(name, view))
        if how == "after_words":
            found |= dict.fromkeys(_owned(key.removesuffix(name).strip(), entities, view), "after_owner")
        for address, entity in entities.items():
            if in_gazetteer(entity) and (
                how not in ("demonym", "abbreviation") or _is_known_as(entity, name)
            ):
                found.setdefault(address, how)
    return found


def _is_known_as(entity: StoredEntity, name: str) -> bool:
    """Whether it is large enough for a demonym or an abbreviation, and `name` is no mere code of it."""
    if site(entity).level <= REGION and len(name) > 4:
        return True
    return normalise(entity.name) == normalise(name) and (entity.popularity or 0) > _WELL_KNOWN


def _owned(front: str, entities: dict[RowAddress, StoredEntity], view: View) -> list[RowAddress]:
    """Return those that the words in front explain, by naming a place around or near them.

    鶴岡八幡宮 is no 八幡宮 that lies far from 鶴岡.
    """
    places = {address: entity for address, entity in entities.items() if in_gazetteer(entity)}
    owners = list(
        view.stored(a for n in range(len(front) - 1) for a in _places_named(front[n:], view)).values()
    )
    near = kilometres(coordinates(list(places.values())), coordinates(owners)) < _BESIDE
    areas = {normalise(owner.name) for owner in owners}
    return [
        a for n, (a, entity) in enumerate(places.items()) if near[n].any() or areas & {*site(entity).address}
    ]


def _places_named(name: str, view: View) -> list[RowAddress]:
    matches = view.name_matches(name)
    return sorted((a for a in matches if matches[a].named), key=lambda address: -matches[address].weight)[
        :100
    ]


def _english(surface: str, key: str) -> Iterator[tuple[str, str]]:
    if surface.islower():
        return
    place = place_names("place-abbreviations").get(key)
    if place:
        yield place, "abbreviation"
    for word in (key, key.removesuffix("s")):
        place = place_names("demonyms").get(word)
        if place:
            yield place, "demonym"
            return
        for ending, others in _ENDINGS.items():
            if word.endswith(ending) and len(word) > len(ending) + 2:
                yield from ((word.removesuffix(ending) + other, "demonym") for other in others)
    spelt_out = " ".join(_SHORT_WORDS.get(word, word) for word in key.split())
    yield from (
        (form, "reworded") for form in dict.fromkeys([spelt_out, _DESIGNATION.sub("", key)]) if form != key
    )
    yield from ((pattern.format(key), "designated") for pattern in _DESIGNATED)


def _cut_down(key: str, view: View) -> Iterator[tuple[str, str]]:
    """Its longest known end, as 奈良駅 of JR関西線奈良駅, and beginning, as 東大寺 of 東大寺南大門."""
    if view.name_matches(key):
        return
    cut = next((cut for cut in range(2, len(key) - 1) if view.name_matches(key[cut:])), None)
    if cut:
        yield key[cut:], "after_words"
    cut = next((cut for cut in range(len(key) - 2, 2, -1) if view.name_matches(key[:cut])), None)
    if cut:
        yield key[:cut], "before_words"
