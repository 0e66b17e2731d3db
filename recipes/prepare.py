"""Make the collection that the default scorer is fitted on.

    python -m recipes.prepare DATA COLLECTION

DATA has the labelled sets. What is already in COLLECTION is kept, so the same command resumes.
"""

import argparse
import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cache as remembered
from itertools import filterfalse
from pathlib import Path

import mmh3
import numpy as np

from kbexpand import Document
from kbexpand.files.folders import whole_file
from kbexpand.records.core import Record
from kbexpand.sources.labelled import read_labelled
from kbexpand.store.snapshot import Snapshot
from kbexpand.training.scorer.collection import COLLECTION, TaskSet
from kbexpand.training.scorer.differences import NamePair
from kbexpand.training.scorer.pages import retell
from kbexpand.training.scorer.tasks import Task
from recipes.knowledge_bases import Cache
from recipes.name_pairs import is_withheld, name_pairs
from recipes.tasks import catalogues, link_texts, namesakes, places, raw_text, wikipedia
from recipes.tasks.look_alikes import look_alikes
from recipes.tasks.people_and_places import people_and_places

log = logging.getLogger("recipes")

Random = np.random.Generator
Maker = Callable[[Snapshot, Random], Iterable[Task]]

ONLY_SCORED = {"autofj", "dblp-scholar", "esco-skills", "gsc-phenotypes", "oaei-anatomy"}
"""The families whose terms of use are unknown or unconfirmed. Nothing of them enters the fit."""
_IMPLIED = "attack-techniques"
"""Its mentions are whole phrases that describe an entity, so its raw text would teach that names are none."""
_OF_RELATIVES = "mitford-people"
"""Its diary calls each of several relatives by their surname. That teaches to link a stranger who has one."""
_WIKIPEDIA_SHARES = {
    "look-alikes": 16,
    "bystanders": 3,
    "texts": 1.6,
    "listed-pages": 1.6,
    "listed-texts": 1.6,
}
"""The first two weigh most, since a wrong link costs more than a missing one."""
_REAL_PLACES = ("geonames.news", "japan.names")
_WITH_ALIASES = ("epa-substances", "melo-de", "melo-en", "ncbi-disease", "ror-affiliations")
_WITH_SIBLINGS = (*_WITH_ALIASES, "craft-anatomy", "football-clubs", "humboldt-people", "naics-index")


@remembered
def all_pairs(data: Path) -> list[NamePair]:
    """Return Wikipedia's pairs of names."""
    return name_pairs(data / "wiki")


def catalogue_sets(cache: Cache) -> Iterator[tuple[TaskSet, Maker]]:
    """Yield each catalogue's dev split, its train split, and the small catalogues that are cut from it."""
    for name, facts in cache.catalogues.items():
        yield from _of_catalogue(cache, name, facts["family"])


def _of_catalogue(cache: Cache, name: str, family: str) -> Iterator[tuple[TaskSet, Maker]]:
    def listed(suffix: str, share: float) -> TaskSet:
        share = 0 if family in ONLY_SCORED or name == _OF_RELATIVES else share
        return TaskSet(
            name=name + suffix, kb=name, family=family, share=share, chooses=suffix in ("", ".train")
        )

    def documents(split: str) -> list[Document]:
        return cache.documents(f"catalogues/{name}/{split}.jsonl.zst")

    has_train = (cache.data / "catalogues" / name / "train.jsonl.zst").exists()
    yield listed("", 0.6 if has_train else 1.2), lambda *_: [catalogues.sample(documents("dev"))]
    if family in ONLY_SCORED:
        return
    if has_train:
        yield listed(".train", 0.6), lambda *_: [catalogues.sample(documents("train"))]
    yield (
        listed(".small", 0.25),
        lambda view, random: catalogues.small_catalogues(documents("dev"), view, 30, random),
    )
    if name in _WITH_ALIASES:
        yield listed(".aliases", 0.4), lambda view, random: [catalogues.unlisted_aliases(view, 800, random)]
    if name in _WITH_SIBLINGS:
        yield listed(".siblings", 0.5), lambda view, random: catalogues.siblings(view, 25, random)


def small(made: Callable, count: int) -> Maker:
    """Return a maker of so many tasks, each of one document and a catalogue of its own."""
    return lambda view, random: (
        Task(documents=[document], added=entities, alone=True)
        for entities, document in made(view, count, random)
    )


def wikipedia_sets(cache: Cache) -> Iterator[tuple[TaskSet, Maker]]:
    """Yield the sets of running text, and of Wikipedia's entities in small catalogues."""

    @remembered
    def pages(view: Snapshot) -> list[Document]:
        return wikipedia.answerable(wikipedia.dev_pages(cache, view), view)

    def retold(view: Snapshot, random: Random) -> list[Document]:
        return [retell(page, view, random) for page in pages(view)]

    def texts(view: Snapshot) -> list[Document]:
        return wikipedia.answerable(wikipedia.named_things(cache), view)

    def with_lists(documents: Iterable[Document], view: Snapshot, random: Random) -> Iterator[Task]:
        return wikipedia.with_lists(documents, cache.open("wiki").installed.model(view), view, random)

    makers: dict[str, Maker] = {
        "pages": lambda view, random: [catalogues.incomplete(retold(view, random)[::2], one_in=10)],
        "texts": lambda view, random: [catalogues.incomplete(texts(view), one_in=10)],
        "listed-pages": lambda view, random: with_lists(retold(view, random)[1::2], view, random),
        "listed-texts": lambda view, random: with_lists(texts(view), view, random),
        "registered": lambda view, random: wikipedia.registered(pages(view), view, random),
        "uncounted": lambda view, random: wikipedia.uncounted(pages(view), view, random),
        "passages": lambda view, random: wikipedia.passages(
            [*retold(view, random), *texts(view)], view, random
        ),
        "swapped": lambda view, random: wikipedia.swapped_names(view, 1500, random),
        "link-texts": small(link_texts.link_texts, 1500),
        "longer-names": small(link_texts.longer_names, 1000),
        "shortened": small(namesakes.shortened, 1000),
        "bystanders": small(namesakes.bystanders, 500),
        "varied": lambda view, random: catalogues.varied_names(view, 80, random),
        "look-alikes": lambda _, random: look_alikes(
            all_pairs(cache.data), cache.data / "wiki", 3000, random
        ),
    }
    for name, maker in makers.items():
        yield (
            TaskSet(
                name=f"wiki.{name}",
                kb="wiki",
                family=None,
                share=_WIKIPEDIA_SHARES.get(name, 1.2),
            ),
            maker,
        )


def place_sets(cache: Cache) -> Iterator[tuple[TaskSet, Maker]]:
    """Yield the sets of GeoNames' and of OpenStreetMap's places."""
    news = "geo/geonames/geowebnews.jsonl"
    names = "geo/japan/atd-names-dev.jsonl"
    archive = cache.data / "geo/atd-mcl/atd-mcl-meta.tar.xz"
    makers: dict[str, Maker] = {
        "geonames.news": lambda *_: [Task(documents=cache.documents(news))],
        "geonames.stories": places.local_stories,
        "geonames.visits": places.visits,
        "geonames.branches": places.branches,
        "geonames.people": lambda view, random: people_and_places(
            cache.documents(news), view, cache.open("wiki").store.snapshot(), 800, random
        ),
        "japan.names": lambda *_: [
            Task(documents=[*cache.documents(names), *places.travelogue_names(archive)])
        ],
        "japan.stories": places.local_stories,
        "japan.spots": places.owned_spots,
    }
    for name, maker in makers.items():
        kb = name.partition(".")[0]
        yield TaskSet(name=name, kb=kb, family=None, share=3 if name in _REAL_PLACES else 1), maker


def raw_text_sets(cache: Cache) -> Iterator[tuple[TaskSet, Maker]]:
    """Yield the sets in which every mention is labelled."""
    for name, facts in cache.catalogues.items():
        if facts["form"] == "text, exhaustive" and facts["family"] not in ONLY_SCORED and name != _IMPLIED:
            yield from _raw_catalogue(cache, name, facts["family"])

    @remembered
    def names(view: Snapshot) -> list[Document]:
        return raw_text.of_names(wikipedia.named_things(cache), view)

    def japanese() -> list[Document]:
        archives = [cache.data / "japanese/stockmark-ner.tar.xz"]
        return [document for _, document in read_labelled(archives, "train")]

    news = "geo/geonames/geowebnews.jsonl"
    makers: dict[str, tuple[float, Maker]] = {
        "wiki.raw": (2, lambda view, _: [catalogues.incomplete(names(view)[::2], one_in=20)]),
        "wiki.raw-small": (3, lambda view, random: raw_text.small_catalogues(names(view), view, 300, random)),
        "wiki.raw-topical": (2, lambda view, random: raw_text.topical_catalogues(view, 150, random)),
        "wiki.raw-link-texts": (1.5, small(link_texts.link_texts, 600)),
        "wiki.raw-varied": (1.5, lambda view, random: catalogues.varied_names(view, 40, random)),
        "wiki.raw-bystanders": (1, small(namesakes.bystanders, 400)),
        "geonames.raw": (1, lambda *_: [Task(documents=cache.documents(news)[::4])]),
        "japan.raw": (1, lambda _, random: raw_text.gazetteers(japanese(), 150, random)),
    }
    for name, (share, maker) in makers.items():
        yield TaskSet(name=name, kb=name.partition(".")[0], family=None, share=share, raw=True), maker
    letters = "catalogues/schnitzler-institutions/dev.jsonl.zst"
    yield (
        TaskSet(
            name="german.raw-terms", kb="schnitzler-institutions", family="schnitzler", share=1, raw=True
        ),
        lambda _, random: raw_text.german_terms(cache.documents(letters), 150, random),
    )


def _raw_catalogue(cache: Cache, name: str, family: str) -> Iterator[tuple[TaskSet, Maker]]:
    def listed(suffix: str, share: float) -> TaskSet:
        return TaskSet(name=f"{name}.raw{suffix}", kb=name, family=family, share=share, raw=True)

    def documents(split: str) -> list[Document]:
        return cache.documents(f"catalogues/{name}/{split}.jsonl.zst")

    yield listed("", 0.7), lambda *_: [catalogues.sample(documents("dev"))]
    yield (
        listed("-small", 0.3),
        lambda view, random: raw_text.small_catalogues(documents("dev"), view, 40, random),
    )


def prepare(data: Path, folder: Path) -> None:
    """Write whatever the collection in `folder` still lacks."""
    cache = Cache(data, folder / "kbs")
    (folder / "tasks").mkdir(exist_ok=True)
    sets = [*catalogue_sets(cache), *wikipedia_sets(cache), *place_sets(cache), *raw_text_sets(cache)]
    for listed, make in sets:
        path = folder / "tasks" / f"{listed.name}.jsonl"
        if not path.exists():
            random = np.random.default_rng(mmh3.hash(listed.name, signed=False))
            _write(path, make(cache.open(listed.kb).store.snapshot(), random))
    if not (folder / "name-pairs.jsonl").exists():
        _write(folder / "name-pairs.jsonl", filterfalse(is_withheld, all_pairs(data)))
    COLLECTION.write(folder, sets=[listed.model_dump() for listed, _ in sets])


def _write(path: Path, records: Iterable[Record]) -> None:
    whole_file(
        path, "".join(record.model_dump_json(exclude_unset=True) + "\n" for record in records).encode()
    )
    log.info("Wrote %s", path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("collection", type=Path)
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    prepare(options.data, options.collection)
