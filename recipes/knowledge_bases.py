"""The knowledge bases of the labelled sets. Each is built on first use, and kept in a cache folder."""

import json
import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path

from filelock import FileLock

from kbexpand import Document, Entity
from kbexpand.kb.engine import Engine
from kbexpand.kb.install import install
from kbexpand.kb.writer import Writer
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.records.core import names_of, popularity_of, surface_counts
from kbexpand.sources.corpus import Corpus
from kbexpand.sources.evidence import Evidence, gather, with_evidence
from kbexpand.sources.files import read_records
from kbexpand.sources.labelled import read_labelled
from kbexpand.store.name_index import name_keys
from kbexpand.store.store import Store
from kbexpand.store.upkeep import compact, keep_up
from kbexpand.text.folding import folded_key, stem_key
from kbexpand.text.words import WORD

log = logging.getLogger(__name__)

_CHUNK = 8192
_DESIGNATIONS = ("", "county", "parish", "city", "township", "district", "province")


class Cache:
    def __init__(self, data: Path, folder: Path, base: str | None = None) -> None:
        """`base` takes the place of the default bases. One that makes other rows needs another folder."""
        self.data = data
        self.folder = folder
        self._base = base
        self.open = lru_cache(maxsize=3)(self._open)
        self.documents = cache(self._documents)
        facts = sorted(data.glob("catalogues/*/set.json"))
        self.catalogues = {path.parent.name: json.loads(path.read_bytes()) for path in facts}
        """What each catalogue's set.json says of it."""
        folder.mkdir(parents=True, exist_ok=True)

    def _documents(self, path: str) -> list[Document]:
        return [document for _, document in read_labelled([self.data / path])]

    def _open(self, name: str) -> Engine:
        """`name` is wiki, geonames, japan, or a folder of catalogues/. An interrupted build goes on."""
        with FileLock(self.folder / f"{name}.lock"):
            done = self.folder / f"{name}.done"
            is_multilingual = name == "japan" or self.catalogues.get(name, {}).get("multilingual")
            if self._base or not done.exists():
                install(
                    self.folder / name, self._base or (MULTILINGUAL_BASE if is_multilingual else ENGLISH_BASE)
                )
            if not done.exists():
                fill(Engine(Store(self.folder / name)), self._entities(name), name)
                done.touch()
        return Engine(Store(self.folder / name))

    def _entities(self, name: str) -> Iterable[Entity]:
        made = {"wiki": self._wikipedia, "geonames": self._geonames, "japan": self._japan}.get(name)
        if made:
            return made()
        return read_entities(self.data / "catalogues" / name / "entities.jsonl.zst")

    def _wikipedia(self) -> Iterator[Entity]:
        """The listed candidates, and each entity whose name or link text is a name in the raw-text sets.

        Counts and sentences come from the training pages alone.
        """
        found = defaultdict(list)
        for part in sorted(self.data.glob("wiki/documents/*")):
            pages = (page.model_dump() for _, page in read_records(Document, [part]))
            for id_, evidence in gather(pages).items():
                found[id_].append((evidence.counts, evidence.samples))
        listed = {entity.id for entity in read_entities(self.data / "wiki/entities-small.jsonl.zst")}
        names = set(self._names_in_raw_text())
        for entity in read_entities(self.data / "wiki/entities.jsonl.zst"):
            entity = with_evidence(entity, Evidence.of(found.pop(entity.id, ())), "wiki")
            keys = {*name_keys(entity), *map(folded_key, surface_counts(entity))}
            if entity.id in listed or not names.isdisjoint(keys):
                yield entity

    def _names_in_raw_text(self) -> Iterator[str]:
        """The labelled spans of GUM, and each run of words in the fair sets that starts with a capital."""
        for split in ("train", "dev"):
            for document in self.documents(f"raw-text/gum/{split}.jsonl.zst"):
                yield from (folded_key(document.text[m.start : m.end]) for m in document.mentions)
        for path in self.data.glob("raw-text/*-fair/[dt]*.jsonl.zst"):
            for document in self.documents(str(path.relative_to(self.data))):
                words = list(WORD.finditer(document.text))
                for at in (at for at, word in enumerate(words) if word[0][0].isupper()):
                    yield from (
                        folded_key(document.text[words[at].start() : w.end()]) for w in words[at : at + 8]
                    )

    def _geonames(self) -> Iterator[Entity]:
        """Large places, each place that shares a name with a mention, and one in 30 of the others."""
        documents = (
            d for name in ("geowebnews", "lgl") for d in self.documents(f"geo/geonames/{name}.jsonl")
        )
        surfaces = {d.text[m.start : m.end] for d in documents for m in d.mentions}
        names = {stem_key(f"{surface} {word}") for surface in surfaces for word in _DESIGNATIONS}
        for number, entity in enumerate(read_entities(self.data / "geo/geonames/entities.jsonl.zst")):
            is_large = (
                entity.attributes["kind"] in ("country", "admin1") or (popularity_of(entity) or 0) > 300_000
            )
            if is_large or number % 30 == 0 or not names.isdisjoint(map(stem_key, names_of(entity))):
                yield entity

    def _japan(self) -> Iterator[Entity]:
        from kbexpand.pipelines.osm import ingest_osm

        with tempfile.TemporaryDirectory() as folder:
            japan = self.data / "geo/japan"
            ingest_osm([japan / "overpass.json.gz"], Path(folder, "c"), japan / "municipalities.geojson.gz")
            yield from Corpus.open(Path(folder, "c")).read_entities()


def read_entities(path: Path) -> Iterator[Entity]:
    return (entity for _, entity in read_records(Entity, [path]))


def fill(engine: Engine, entities: Iterable[Entity], source: str) -> None:
    """What `expand` does, in this process."""
    engine.store.upkeep = compact
    entities = iter(entities)
    while chunk := list(islice(entities, _CHUNK)):
        Writer(engine.store, engine.installed, source).put(chunk)
        log.info("%s has %s entities", source, f"{len(engine.store.last):,}")
    keep_up(engine.store)
