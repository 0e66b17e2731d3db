"""Longitudes on both sides of ±180°, as Fiji's are."""

from collections.abc import Callable, Sequence


def _midrange(numbers: Sequence[float]) -> float:
    return (min(numbers) + max(numbers)) / 2


def middle_longitude(lons: Sequence[float], middle: Callable[[Sequence[float]], float] = _midrange) -> float:
    """Return the middle by the shorter way round the globe, so that of 177 and -179 is 179."""
    eastward = [lon % 360 for lon in lons]
    if max(lons) - min(lons) <= max(180, max(eastward) - min(eastward)):
        return middle(lons)
    return (middle(eastward) + 180) % 360 - 180
