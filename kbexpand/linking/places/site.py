"""A candidate as a place: its kind, its address and its coordinates."""

import json
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kbexpand.store.view import StoredEntity
from kbexpand.text.names import normalise

COUNTRY, REGION, COUNTY, TOWN, SPOT = range(5)
_PARTS = (("country",), ("admin1", "prefecture", "state"), ("admin2", "county"), ("city",))
"""The attributes that hold each level of an address."""
_LEVELS = {kind: level for level, kinds in enumerate(_PARTS) for kind in kinds}
_LEVELS |= {"continent": COUNTRY, "region": REGION, "district": COUNTY}
_LEVELS |= dict.fromkeys(["populated place", "town", "village", "ward"], TOWN)
_LINES = {"road", "railway", "river", "stream", "canal", "bus", "ferry", "bridge"}
_AREAS = {
    "quarter", "suburb", "neighbourhood", "hamlet", "locality", "island", "islet", "peak", "volcano", "water",
    "bay", "cape", "beach", "wood", "valley", "area", "landform", "administrative area",
}  # fmt: skip
_EARTH = 6371.0


class Site(NamedTuple):
    """What kind of place an entity is, and what it lies in."""

    kind: str
    level: int
    address: tuple[str, ...]
    """Normalised, from the country down to the town. A part that is unknown is empty."""

    @property
    def mention_type(self) -> str:
        """The type of a mention that names it."""
        if self.kind in _LINES:
            return "LINE_NAME"
        return "LOC_NAME" if self.level < SPOT or self.kind in _AREAS or not self.kind else "FAC_NAME"


def site(entity: StoredEntity) -> Site:
    """Return an entity's site."""
    return _site(entity.name, entity.extras if entity.is_place else None)


@lru_cache(maxsize=50_000)
def _site(name: str, extras: str | None) -> Site:
    attributes = json.loads(extras)["attributes"] if extras else {}
    kind = str(attributes.get("kind", "")).lower()
    level = _LEVELS.get(kind, SPOT)
    parts = [str(next(filter(None, map(attributes.get, keys)), "")) for keys in _PARTS]
    if level < SPOT:
        parts[level] = parts[level] or name
    return Site(kind, level, tuple(normalise(part) if part else "" for part in parts))


def in_gazetteer(entity: StoredEntity) -> bool:
    """Whether it is a place whose links nobody has counted, so that geography must stand in for them."""
    return entity.is_place and entity.links is None


def coordinates(entities: list[StoredEntity]) -> np.ndarray:
    """[entities, 2]: latitude and longitude, or NaN."""
    return np.array([(entity.lat, entity.lon) for entity in entities], float).reshape(-1, 2)


def kilometres(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distances along the globe between [n, 2] and [m, 2] coordinates: [n, m]."""
    return _EARTH * np.arccos((_on_sphere(first) @ _on_sphere(second).T).clip(-1, 1))


def _on_sphere(points: np.ndarray) -> np.ndarray:
    lat, lon = np.radians(points).T
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)
