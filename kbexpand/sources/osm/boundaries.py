"""Administrative areas, and the address that they give a point."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely.errors import ShapelyError

from kbexpand.records.errors import InputError
from kbexpand.sources.files import read_json
from kbexpand.sources.osm.degrees import middle_longitude

PARTS = ("country", "prefecture", "city", "quarter")
_OFFSHORE = 0.02
"""A pier lies outside a simplified coast. It takes the address of a given area within this many degrees."""
_MOSTLY, _GAPS = 0.8, 20
"""An extract often lacks a boundary's ways at sea. With this share of them, a few gaps are bridged."""


class Area(NamedTuple):
    """A polygon, and the parts of an address that it gives to what lies in it."""

    address: dict[str, str]
    shape: shapely.Geometry
    given: bool = False
    """Whether it comes from --boundaries."""


def polygon(lines: Sequence[np.ndarray], ways: int) -> tuple[shapely.Geometry, bool]:
    """Return what these of a boundary's `ways` enclose, less its holes, and whether it was whole."""
    noded = shapely.union_all([shapely.LineString(line) for line in lines])
    chains = shapely.get_parts(shapely.line_merge(noded))
    ends = Counter(chain.coords[index] for chain in chains for index in (0, -1))
    loose = sorted(end for end, count in ends.items() if count % 2)
    whole = not loose and len(lines) == ways
    while loose and len(loose) <= _GAPS and _MOSTLY * ways <= len(lines) < ways:
        pair = min(combinations(loose, 2), key=lambda pair: math.dist(*pair))
        noded = noded.union(shapely.LineString(pair))
        loose = [end for end in loose if end not in pair]
    return shapely.build_area(noded), whole


def read_boundaries(path: Path) -> Iterator[Area | None]:
    """Yield the features of a GeoJSON file. None stands for one whose polygon cannot be repaired."""
    content = read_json(path)
    features = content.get("features", [content]) if isinstance(content, dict) else None
    if not features or not isinstance(features, list) or not all(isinstance(f, dict) for f in features):
        raise InputError(f"{path} is not a GeoJSON FeatureCollection with features. Export it as one.")
    addresses = [_address(feature.get("properties")) for feature in features]
    if not any(addresses):
        raise InputError(
            f"{path}: no feature has a property named {', '.join(PARTS)}. Rename its properties."
        )
    for index, (feature, address) in enumerate(zip(features, addresses, strict=True)):
        try:
            shape = shapely.make_valid(shapely.geometry.shape(feature["geometry"]), method="structure")
        except (ShapelyError, AttributeError, LookupError, TypeError, ValueError):
            shape = shapely.Polygon()
        if shape.area and (np.abs(shape.bounds) > [180.1, 90, 180.1, 90]).any():
            raise InputError(
                f"{path}: features[{index}] is not in degrees, longitude first. Export it in WGS 84."
            )
        yield Area(address, shape, given=True) if shape.area else None


def _address(properties: Any) -> dict[str, str]:
    named = {key.strip().lower(): v for key, v in properties.items()} if isinstance(properties, dict) else {}
    return {part: str(named[part]).strip() for part in PARTS if named.get(part)}


class Boundaries:
    """Where areas differ on a part of an address, the extract's own win, and then the smallest."""

    def __init__(self, areas: Sequence[Area]) -> None:
        self._areas = sorted(areas, key=lambda a: (not a.given, -a.shape.area, sorted(a.address.items())))
        self._shapes = np.array([area.shape for area in self._areas], object)
        self._given = np.flatnonzero([area.given for area in self._areas])
        self._centres: defaultdict[str, list[tuple[float, ...]]] = defaultdict(list)
        for area in (self._areas[index] for index in self._given):
            prefecture = area.address.get("prefecture")
            if prefecture:
                self._centres[prefecture].append(shapely.point_on_surface(area.shape).coords[0])

    def addresses(self, lons: np.ndarray, lats: np.ndarray) -> list[dict[str, str]]:
        """Return the address of each point. One whose coordinates are NaN gets none."""
        found: list[dict[str, str]] = [{} for _ in lons]
        points = np.where(np.isnan(lons), None, shapely.points(np.nan_to_num(lons), np.nan_to_num(lats)))
        areas, inside = shapely.STRtree(points).query(self._shapes, "intersects")
        outside = np.setdiff1d(np.arange(len(points)), inside[np.isin(areas, self._given)])
        coasts = shapely.STRtree(self._shapes[self._given])
        offshore, nearest = coasts.query_nearest(points[outside], _OFFSHORE)
        pairs = zip([*self._given[nearest], *areas], [*outside[offshore], *inside], strict=True)
        for area, point in sorted(pairs):
            found[point] |= self._areas[area].address
        return found

    def centre(self, prefecture: str) -> tuple[float, float] | None:
        """Return the median of a prefecture's given areas. The centre of its box may be far out at sea."""
        centres = self._centres.get(prefecture)
        if not centres:
            return None
        lons, lats = zip(*centres, strict=True)
        return middle_longitude(lons, median), median(lats)
