"""Which items of Wikidata to keep, and the entity that each becomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kbexpand.records.core import Entity

Item = dict[str, Any]

ANY_SITE = "any"
_INSTANCE_OF = "P31"
_COORDINATES = "P625"
_EARTH = "http://www.wikidata.org/entity/Q2"
_EVERY_LANGUAGE = "mul"
"""A name that most languages share is stored once, under this code."""
_WIKI_PAGES = {
    "Q4167410": "disambiguation page",
    "Q22808320": "human name disambiguation page",
    "Q4167836": "category",
    "Q15407973": "disambiguation category",
    "Q15647814": "administration category",
    "Q11266439": "template",
    "Q15184295": "module",
    "Q4663903": "portal",
    "Q14204246": "project page",
}
"""The classes of the items that stand for a wiki's pages, and not for anything that a text could mention."""


@dataclass(frozen=True)
class Selection:
    """The items that the user wants. An item must pass each field, by any one of its values."""

    languages: Sequence[str] = ("en",)
    """The first one that an item has gives its name, and likewise its description."""
    classes: frozenset[str] = frozenset()
    sites: frozenset[str] = frozenset()

    def admits(self, item: Item) -> bool:
        """Return whether an item has the wanted class and sitelink, and is no page of a wiki's upkeep."""
        sitelinks = _part(item, "sitelinks")
        is_linked = bool(sitelinks) if ANY_SITE in self.sites else not self.sites.isdisjoint(sitelinks)
        classes = _classes(item)
        if self.classes and self.classes.isdisjoint(classes):
            return False
        is_wiki_page = any(class_ in _WIKI_PAGES and class_ not in self.classes for class_ in classes)
        return (is_linked or not self.sites) and not is_wiki_page

    def languages_of(self, item: Item) -> list[str]:
        """Return those of its languages in which this item has a label."""
        return [language for language in self.languages if language in _part(item, "labels")]

    def entity(self, item: Item) -> Entity | None:
        """Return an item's entity, or None if it has no name in these languages."""
        languages = [self.languages[0], _EVERY_LANGUAGE, *self.languages[1:]]
        labels, aliases, descriptions = (_part(item, key) for key in ("labels", "aliases", "descriptions"))
        terms = [labels[language] for language in languages if language in labels]
        terms += [alias for language in languages for alias in aliases.get(language, ())]
        names = list(dict.fromkeys(filter(None, (term["value"].strip() for term in terms))))
        if not names:
            return None
        classes = _classes(item)
        return Entity.model_validate(
            {
                "id": item["id"],
                "name": names[0],
                "aliases": names[1:],
                "description": next(
                    (descriptions[code]["value"] for code in languages if code in descriptions), ""
                ),
                "attributes": {"instance_of": classes} if classes else {},
                "location": next(_locations(item), None),
                "popularity": len(_part(item, "sitelinks")),
            }
        )


def title(item: Item, site: str) -> str | None:
    """Return the title of an item's page on a site, if it has one."""
    return _part(item, "sitelinks").get(site, {}).get("title")


def _part(item: Item, key: str) -> dict[str, Any]:
    return item.get(key) or {}  # Some dumps write an empty object as an empty list.


def _values(item: Item, property_: str) -> Iterator[Any]:
    """The preferred statements' first. A deprecated one gives none, nor does 'unknown value'."""
    statements = _part(item, "claims").get(property_, ())
    for statement in sorted(statements, key=lambda statement: statement.get("rank") != "preferred"):
        if statement.get("rank") != "deprecated" and "datavalue" in statement["mainsnak"]:
            yield statement["mainsnak"]["datavalue"]["value"]


def _classes(item: Item) -> list[str]:
    values = _values(item, _INSTANCE_OF)
    return list(dict.fromkeys(value.get("id") or f"Q{value['numeric-id']}" for value in values))


def _locations(item: Item) -> Iterator[dict[str, float]]:
    """A crater on the Moon has coordinates too, and a longitude may run to 360."""
    for value in _values(item, _COORDINATES):
        if (value.get("globe") or _EARTH) == _EARTH and abs(value["latitude"]) <= 90:
            lon = value["longitude"]
            yield {"lat": value["latitude"], "lon": lon if abs(lon) <= 180 else (lon + 180) % 360 - 180}
