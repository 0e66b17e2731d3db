"""What an object's tags say that it is. A group's id hashes its kind, so these rules must stay."""

from collections.abc import Mapping

Tags = Mapping[str, str]

STATION = "station"
RAILWAY = "railway"
ROAD = "road"
_KIND_TAGS = (
    "aeroway", "amenity", "tourism", "shop", "leisure", "historic", "natural", "waterway", "place", "highway",
    "railway", "aerialway", "route", "public_transport", "office", "craft", "healthcare", "man_made",
    "boundary", "landuse", "bridge", "tunnel", "building",
)  # fmt: skip
_TRAINS = {
    "rail",
    "railway",
    "train",
    "subway",
    "tram",
    "light_rail",
    "monorail",
    "narrow_gauge",
    "funicular",
}
_ROADS = {
    "motorway", "trunk", "primary", "secondary", "tertiary", "unclassified", "residential", "living_street",
    "service", "pedestrian", "footway", "cycleway", "path", "track", "steps", "road",
}  # fmt: skip
_SETTLEMENTS = {"country": "country", "state": "prefecture", "province": "prefecture", "city": "city"}
_ADDRESS = {
    "prefecture": ("addr:province", "addr:state"),
    "city": ("addr:city",),
    "quarter": ("addr:quarter", "addr:suburb", "addr:neighbourhood"),
    "road": ("addr:street",),
}


def kind_of(tags: Tags, is_relation: bool) -> str:
    """Return the value of the most telling tag. The parts of a station or a road are one kind."""
    area = area_kind(tags)
    if is_relation and area:
        return area
    by_train = any(tags.get(train) == "yes" for train in _TRAINS)
    stop = tags.get("railway") in ("station", "halt", "stop", "platform", "tram_stop")
    if stop or (by_train and "public_transport" in tags) or tags.get("building") == "train_station":
        return STATION
    if tags.get("highway", "").removesuffix("_link") in _ROADS or tags.get("route") == ROAD:
        return ROAD
    if tags.get("railway") in _TRAINS or tags.get("route") in _TRAINS:
        return RAILWAY
    key = next((key for key in _KIND_TAGS if tags.get(key, "no") != "no"), None)
    if key == "public_transport":
        return "bus stop"
    if key == "place" and tags[key] in _SETTLEMENTS:
        return _SETTLEMENTS[tags[key]]
    return "place" if key is None else (key if tags[key] == "yes" else tags[key]).replace("_", " ")


def admin_level(tags: Tags) -> int | None:
    """Return the level of an administrative boundary, or None for anything else."""
    level = tags.get("admin_level", "")
    return int(level) if tags.get("boundary") == "administrative" and level.isdecimal() else None


def area_kind(tags: Tags) -> str | None:
    """Return which part of an address an administrative area is. Level 8 is a city but for Japan's wards."""
    level = admin_level(tags)
    if level is None:
        return None
    if level == 8 and tags.get("name", "").endswith("区"):
        return "ward"
    kinds = {2: "country", 3: "region", 4: "prefecture", 5: "district", 6: "district", 7: "city", 8: "city"}
    return kinds.get(level, "quarter")


def tagged_address(tags: Tags) -> dict[str, str]:
    """Return the parts of an address that an object's `addr:` tags give."""
    found = {part: next(filter(None, map(tags.get, keys)), "").strip() for part, keys in _ADDRESS.items()}
    return {part: value for part, value in found.items() if value}
