"""The features of a place by itself: its size, its kind, the address beside it, and what is preferred."""

import math
from collections.abc import Sequence

import numpy as np
import regex

from kbexpand.linking.features.pairs import Columns
from kbexpand.linking.places import preference
from kbexpand.linking.places.site import (
    COUNTRY,
    COUNTY,
    REGION,
    SPOT,
    TOWN,
    Site,
    coordinates,
    in_gazetteer,
    site,
)
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.linking.retrieve.place_forms import place_names
from kbexpand.records.core import Mention
from kbexpand.records.options import LinkOptions
from kbexpand.text.names import normalise

_FORMS = ("demonym", "abbreviation", "reworded", "designated", "after_owner", "after_words", "before_words")
_GAZETTEERS = ("osm:", "geonames:")
_NOT_LATIN = regex.compile(r"(?V1)[\p{L}--[\p{Latin}\p{Common}]]")
_SAYS_STOP = regex.compile(r"(?i)駅|えき|停|station|stop|gare|bahnhof")
_STOPS = ("station", "bus stop", "platform", "subway entrance")
_AFTER = regex.compile(r"(?:, ?| in | ?[(（])(\p{L}[^,;:()（）\n]{0,40})")
_BEFORE = regex.compile(r"(?r)([\p{Han}\p{Katakana}ー]{2,12})(?:の|にある|・| )?\Z")
_DESIGNATION = regex.compile(r"(?<=..)[都府県市区町村]$")


def place_features(candidates: Candidates) -> Columns:
    entities, sites = candidates.entities, [site(entity) for entity in candidates.entities]
    levels, people = (
        np.array([s.level for s in sites]),
        np.array([entity.popularity for entity in entities], float),
    )
    unsaid = np.array([s.kind in _STOPS and not _SAYS_STOP.search(candidates.query.surface) for s in sites])
    names = [normalise(entity.name) for entity in entities]
    towns = {(name, s.address[:COUNTY]) for s, name in zip(sites, names, strict=True) if s.level == TOWN}
    named = np.array([match.named for match in candidates.matches])
    size = np.nan_to_num(np.log10(1 + people) - 4)
    found = {
        "place": np.array([in_gazetteer(entity) for entity in entities]),
        "population": np.where(levels == COUNTRY, size.clip(min=1), size),  # Even the Vatican is well known.
        "aliases": np.log1p([entity.aliases for entity in entities]),
        "country": levels == COUNTRY,
        "region": levels == REGION,
        "county": levels == COUNTY,
        "town": levels == TOWN,
        "unsaid_stop": unsaid,
        "named_spot": (levels == SPOT) & named & ~unsaid,
        "around_town": np.array([_is_around(*pair, towns) for pair in zip(sites, names, strict=True)]),
        "respelt": np.array([_is_respelt(candidates.query.surface, entity.name) for entity in entities])
        & named,
        "own_place": np.array([not entity.id.startswith(_GAZETTEERS) for entity in entities]) & named,
        "station": np.array([s.kind == "station" for s in sites]),
        **{form: np.array([own == form for own in candidates.forms]) for form in _FORMS},
    }
    return {name: values * [entity.is_place for entity in entities] for name, values in found.items()}


def _is_respelt(surface: str, name: str) -> bool:
    """Whether letters cannot tell how alike the two are, as for a reading in kana or a romanised name."""
    return surface != name and bool(_NOT_LATIN.search(surface + name))


def _is_around(area: Site, name: str, towns: set[tuple[str, tuple[str, ...]]]) -> bool:
    """Whether it is named after a town in it, as the region of Moscow is. Text mostly means the town."""
    return area.level in (REGION, COUNTY) and (name, area.address[:COUNTY]) in towns


def address_features(
    candidates: Candidates, text: str, mentions: Sequence[Mention], options: LinkOptions
) -> Columns:
    """An address, as in 'Paris, Texas', holds until the name has another."""
    places = np.array([entity.is_place for entity in candidates.entities])
    order = sorted(range(len(mentions)), key=lambda number: mentions[number].start)
    own = np.array([_addressed(candidates, text, mention) for mention in mentions])
    current = next((own[number] for number in order if (own[number] & candidates.named).any()), own[order[0]])
    for number in order:
        own[number] = current = own[number] if (own[number] & candidates.named).any() else current
    has_address = (own & candidates.named).any(axis=1, keepdims=True)
    preferred = {name: values * ~has_address for name, values in _preferred(candidates, options).items()}
    return {"address": own, "other_address": places & ~own & has_address, **preferred}


def _addressed(candidates: Candidates, text: str, mention: Mention) -> np.ndarray:
    """Which candidates lie in the area that is named just after the mention or, in Japanese, before."""
    after = _AFTER.match(text, mention.end)
    words = normalise(after[1]).split() if after and not after[1][0].islower() else []
    named = {" ".join(words[:count]) for count in range(1, 5)}
    if after and regex.match(r"[\p{Lu}.]{2}|[\w.]+\.", after[1]):  # 'In' is no state, but 'Ind.' is.
        named |= {normalise(full) for name in named if (full := place_names("place-abbreviations").get(name))}
    before = _BEFORE.search(text[max(0, mention.start - 16) : mention.start])
    front, surface = normalise(before[1]) if before else "", normalise(candidates.query.surface)

    def is_named(part: str, name: str) -> bool:
        short = _DESIGNATION.sub("", part)
        inside = surface.endswith(name) and short in surface.removesuffix(name)  # 奈良県奈良市
        return part in named or (not part.isascii() and (front.endswith((part, short)) or inside))

    if not named and not front and surface.isascii():
        return np.zeros(len(candidates), bool)
    sites = [(site(entity), normalise(entity.name)) for entity in candidates.entities]
    return np.array([any(is_named(part, name) for part in s.address[: s.level] if part) for s, name in sites])


def _preferred(candidates: Candidates, options: LinkOptions) -> Columns:
    """A place loses only to a nearer namesake, so that a preference is no filter."""
    if (away := preference.distances(coordinates(candidates.entities), options)) is None:
        return {}
    named = np.array([match.named for match in candidates.matches]) & ~np.isnan(away)
    behind = np.log((away + 1) / (away[named].min(initial=math.inf) + 1)) if named.any() else 0 * away
    return {
        "preferred": np.nan_to_num(np.exp(-away / 50)) * named,
        "less_preferred": np.nan_to_num(behind).clip(0, 4),
    }
