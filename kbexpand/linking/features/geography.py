"""The features of a place by itself: its size, its kind, the address beside it, and what is preferred."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import regex

from kbexpand.linking.features.registry import Column, Group
from kbexpand.linking.places import preference
from kbexpand.linking.places.site import COUNTRY, TOWN, coordinates, in_gazetteer, site
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.linking.retrieve.place_forms import place_names
from kbexpand.model.scorer.monotone import DOWN, FREE, UP
from kbexpand.records.core import Mention
from kbexpand.records.options import LinkOptions
from kbexpand.text.names import normalise

_NOT_LATIN = regex.compile(r"(?V1)[\p{L}--[\p{Latin}\p{Common}]]")
_SAYS_STOP = regex.compile(r"(?i)駅|えき|停|station|stop|gare|bahnhof")
_STOPS = ("station", "bus stop", "platform", "subway entrance")
_AFTER = regex.compile(r"(?:, ?| in | ?[(（])(\p{L}[^,;:()（）\n]{0,40})")
_BEFORE = regex.compile(r"(?r)([\p{Han}\p{Katakana}ー]{2,12})(?:の|にある|・| )?\Z")
_DESIGNATION = regex.compile(r"(?<=..)[都府県市区町村]$")
_PREFERRED = 50
"""The kilometres at which a preference has faded to 1 / e."""


class Places:
    """One query's candidates, of which some are places."""

    def __init__(
        self, candidates: Candidates, text: str, mentions: Sequence[Mention], options: LinkOptions
    ) -> None:
        self.candidates = candidates
        self.options = options
        self.sites = [site(entity) for entity in candidates.entities]
        self.levels = np.array([each.level for each in self.sites])
        self.are_places = np.array([entity.is_place for entity in candidates.entities])
        self.have_name = np.array([match.named for match in candidates.matches])
        self._text = text
        self._mentions = mentions

    @cached_property
    def addressed(self) -> np.ndarray:
        """[mentions, candidates]: which lie at the address. It holds until the name is given another."""
        order = np.argsort([mention.start for mention in self._mentions], kind="stable")
        found = np.array([self._beside(mention) for mention in self._mentions])
        is_given = (found & self.candidates.named).any(axis=1)
        current = found[order[is_given[order].argmax()]].copy()
        for number in order:
            if is_given[number]:
                current = found[number].copy()
            found[number] = current
        return found

    @property
    def has_address(self) -> np.ndarray:
        """[mentions, 1]: whether a place of this name lies at an address that the text gives."""
        return (self.addressed & self.candidates.named).any(axis=1, keepdims=True)

    def _beside(self, mention: Mention) -> np.ndarray:
        """Return which candidates lie in the area named just after the mention or, in Japanese, before."""
        named = _areas_after(self._text, mention.end)
        before = _BEFORE.search(self._text[max(0, mention.start - 16) : mention.start])
        front = normalise(before[1]) if before else ""
        surface = normalise(self.candidates.query.surface)
        if not named and not front and surface.isascii():
            return np.zeros(len(self.sites), bool)

        def is_named(part: str, name: str) -> bool:
            short = _DESIGNATION.sub("", part)
            inside = surface.endswith(name) and short in surface.removesuffix(name)  # 奈良県奈良市
            return part in named or (not part.isascii() and (front.endswith((part, short)) or inside))

        names = (normalise(entity.name) for entity in self.candidates.entities)
        areas = (filter(None, each.address[: each.level]) for each in self.sites)
        return np.array(
            [any(is_named(part, n) for part in parts) for n, parts in zip(names, areas, strict=True)]
        )


def _areas_after(text: str, end: int) -> set[str]:
    after = _AFTER.match(text, end)
    if not after or after[1][0].islower():
        return set()
    words = normalise(after[1]).split()
    named = {" ".join(words[:count]) for count in range(1, 5)}
    if regex.match(r"[\p{Lu}.]{2}|[\w.]+\.", after[1]):  # 'In' is no state, but 'Ind.' is.
        in_full = place_names("place-abbreviations")
        named |= {normalise(in_full[name]) for name in named if name in in_full}
    return named


GEOGRAPHY = Group[Places]("geography")
"""Its features count only for the candidates that are places."""
feature = GEOGRAPHY.feature


@feature(FREE)
def place(places: Places) -> Column:
    """It is a place whose links nobody has counted."""
    return np.array([in_gazetteer(entity) for entity in places.candidates.entities])


@feature(UP)
def population(places: Places) -> Column:
    """It is a large place."""
    people = np.array([entity.popularity for entity in places.candidates.entities], float)
    return np.nan_to_num(np.log10(1 + people) - 4)


@feature(FREE)
def country(places: Places) -> Column:
    """It is a country."""
    return places.levels == COUNTRY


@feature(FREE)
def town(places: Places) -> Column:
    """It is a town."""
    return places.levels == TOWN


@feature(DOWN)
def unsaid_stop(places: Places) -> Column:
    """It is a station or a stop, and the mention does not say so."""
    is_said = bool(_SAYS_STOP.search(places.candidates.query.surface))
    return np.array([each.kind in _STOPS and not is_said for each in places.sites])


@feature(UP, topic="name")
def respelt(places: Places) -> Column:
    """It has the name in other letters, such as a reading in kana."""
    surface = places.candidates.query.surface
    names = (entity.name for entity in places.candidates.entities)
    return places.have_name & [name != surface and bool(_NOT_LATIN.search(surface + name)) for name in names]


@feature(UP, topic="name")
def demonym(places: Places) -> Column:
    """The mention is its demonym or its abbreviation."""
    return np.array([form in ("demonym", "abbreviation") for form in places.candidates.forms])


@feature(UP, topic="name")
def place_form(places: Places) -> Column:
    """The mention is its name with or without a designation, or after the name of a place nearby."""
    return np.array([form in ("reworded", "designated", "after_owner") for form in places.candidates.forms])


@feature(UP)
def address(places: Places) -> Column:
    """It lies in the area that is named beside the mention.

    One that does not, where a rival does, has -1.
    """
    return np.where(places.addressed, 1.0, -1.0 * places.has_address)


@feature(UP)
def preferred(places: Places) -> Column:
    """It lies nearer to where the request prefers.

    A place loses only to a nearer namesake, so that a preference is no filter. An address overrules it.
    """
    away = preference.distances(coordinates(places.candidates.entities), places.options)
    if away is None:
        return np.zeros(len(places.sites))
    is_rival = places.have_name & ~np.isnan(away)
    near = np.nan_to_num(np.exp(-away / _PREFERRED)) * is_rival
    nearest = away[is_rival].min(initial=math.inf)
    behind = np.nan_to_num(np.log(((away + 1) / (nearest + 1)).clip(min=1))).clip(max=4)
    return (near - behind) * ~places.has_address
