"""How often the right base is chosen for a catalogue, and for small samples of it.

The right base is the one that a set is scored on. The chooser was developed on the half `dev`. Few of the
catalogues are not English, so each half also has lists of names in other languages.
"""

import argparse
import json
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import osmium

from kbexpand import Document, Entity
from kbexpand.sources.catalogue import read_catalogue
from kbexpand.sources.files import read_records
from kbexpand.sources.language import is_english

SIZES, DRAWS = (2, 10, 100), 40
_EXTRACTS = {
    "dev": ("monaco.osm.pbf", "tokyo-nerima.osm.bz2"),
    "test": ("Helsinki.osm.pbf", "liechtenstein-2013-08-03.osm.pbf"),
}


class Catalogue(NamedTuple):
    name: str
    half: str
    english: bool
    entities: list[Entity]


def catalogues(data: Path) -> Iterator[Catalogue]:
    """Yield the sets, whose families alternate between the halves, the tables, and the lists of names."""
    facts = {path.parent: json.loads(path.read_text()) for path in sorted(data.glob("catalogues/*/set.json"))}
    families = sorted({fact["family"] for fact in facts.values()})
    for folder, fact in facts.items():
        half = ("dev", "test")[families.index(fact["family"]) % 2]
        if fact["family"] == "schnitzler":  # Otherwise every German catalogue would be in `dev`.
            half = "test"
        entities = _entities(folder / "entities.jsonl.zst")
        if not fact["language"].endswith(" to en"):
            yield Catalogue(folder.name, half, not fact["multilingual"], entities)
            continue
        # The entities are English, and only the mentions are not, which no catalogue can tell.
        yield Catalogue(folder.name, half, True, entities)
        mentions = [document.text for _, document in read_records(Document, [folder / "test.jsonl.zst"])]
        yield Catalogue(f"mentions of {folder.name}", half, False, _named(mentions))
    for number, path in enumerate(sorted(data.glob("tables/*/catalogue.csv"))):
        yield Catalogue(path.parent.name, ("dev", "test")[number % 2], True, _entities(path))
    for half, extracts in _EXTRACTS.items():
        for extract in extracts:
            objects = osmium.FileProcessor(data / "geo/osm" / extract).with_filter(
                osmium.filter.KeyFilter("name")
            )
            yield Catalogue(
                f"names in {extract}", half, False, _named([found.tags["name"] for found in objects])
            )


def _entities(path: Path) -> list[Entity]:
    return [entity for _, entity in read_catalogue([path]) if isinstance(entity, Entity)]


def _named(names: Sequence[str]) -> list[Entity]:
    return [Entity(id=name, name=name) for name in sorted(set(names))]


def right_shares(
    catalogue: Catalogue, chooser: Callable[[Sequence[Entity]], bool] = is_english
) -> list[float]:
    """Return the share of right choices for samples of each size, and then for the whole catalogue."""
    draw = random.Random(0)
    samples = [[draw.sample(catalogue.entities, size) for _ in range(DRAWS)] for size in SIZES]
    return [
        fmean(chooser(sample) == catalogue.english for sample in some)
        for some in (*samples, [catalogue.entities])
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    groups: dict[tuple[str, bool], list[list[float]]] = {}
    print("entities:", *SIZES, "all")
    for catalogue in catalogues(parser.parse_args().data):
        shares = right_shares(catalogue)
        groups.setdefault((catalogue.half, catalogue.english), []).append(shares)
        print(catalogue.half, catalogue.name, *(f"{share:.0%}" for share in shares))
    for (half, english), rows in sorted(groups.items()):
        means = (f"{fmean(column):.0%}" for column in zip(*rows, strict=True))
        print(f"{half}, {len(rows)} {'in English' if english else 'in other languages'}:", *means)


if __name__ == "__main__":
    main()
