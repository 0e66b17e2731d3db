"""A group's names and description, from its tags."""

from collections.abc import Iterator, Mapping

import regex

from kbexpand.sources.osm.tags import STATION, Tags

_NAME_TAG = regex.compile(r"(?:(?:alt|old|official|short|loc|int|nat|reg)_)?name(?::[a-z]{2,3}(?:[-_]\w+)*)?")
_JAPANESE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_STATION = regex.compile(r"(?i)(?<=.)(?:駅|\s+station)$")
_AREA = regex.compile(r"(?i)(?<=..)(?:[都府県市区町村]|\s+(?:prefecture|city)|-(?:ken|fu|shi|ku|machi|cho))$")
_PUBLIC = regex.compile(r"^(?:\w{1,5}[都道府県市区町村]|[国都道府県市区町村])[立営]\s*(?=\w{4})")
"""The owner that opens the name of a public park or museum."""
_OF_CITY = regex.compile(r"(\S+ .+) (?:of |de |di |d['’])(.+)")
"""Two words must stay: Port Hercule de Monaco has a name of its own, and Cathédrale de Monaco none."""
_TELLING = ("religion", "cuisine", "sport")
_LONGEST_NOTE = 200


def bare_station(name: str) -> str:
    """Return a station's name without the word for station."""
    return _STATION.sub("", name)


def names(tags: Tags, kind: str, city: str | None) -> Iterator[str]:
    """Yield the names in the tags of every language, each followed by the other forms that people write."""
    for key, value in tags.items():
        if not _NAME_TAG.fullmatch(key):
            continue
        for name in filter(None, map(str.strip, value.split(";"))):
            japanese = bool(_JAPANESE.search(name))
            yield name
            yield _PUBLIC.sub("", name)
            parts = _OF_CITY.fullmatch(name)
            if parts and parts[2] == city:
                yield parts[1]
            if japanese:
                yield "".join(name.split())  # Readings are tagged with spaces between their words.
            if kind == STATION and japanese:
                yield f"{bare_station(name)}駅"
            elif kind == STATION and key in ("name", "name:en"):
                yield f"{bare_station(name)} Station"
            elif kind in ("prefecture", "city", "ward", "town", "village"):
                yield _AREA.sub("", name)
    branch = tags.get("branch", "").strip()
    if branch:
        yield f"{tags['name']} {branch}"


def description(tags: Tags, kind: str, address: Mapping[str, str]) -> str:
    """Return a text such as 'shinto place of worship in 奈良市, 奈良県'."""
    words = [tags[key].replace("_", " ").replace(";", ", ") for key in _TELLING if key in tags]
    within = [part for part in dict.fromkeys(reversed(list(address.values()))) if part != tags["name"]]
    what = " ".join([*words, kind])
    if within:
        what += f" in {', '.join(within)}"
    notes = (tags[key][:_LONGEST_NOTE] for key in ("operator", "description") if key in tags)
    return "; ".join([what, *notes])
