"""Blocks of a dump to a corpus's parts: workers read the blocks, and one process gathers their entities."""

import re
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import ENTITIES, entity_table, write_part
from kbexpand.sources.staging import uncollected
from kbexpand.sources.wikidata.articles import Articles, finished_lookup, with_article
from kbexpand.sources.wikidata.dump import Block
from kbexpand.sources.wikidata.items import Selection, title

LANGUAGE = re.compile(r"([a-z]{2,3}|simple)(-[a-z0-9]+)*")
QID = re.compile(r"Q[1-9][0-9]{0,9}")


class Found(NamedTuple):
    """What one block gave."""

    entities: pa.Table
    articles: list[tuple[str, str]]
    """The title and the QID of each entity that has an article in the Wikipedia corpus."""
    counts: Counter[str]
    languages: set[str]
    """Those of the chosen ones in which any item has a label."""


@dataclass(frozen=True)
class BlockReader:
    """Turns a block into the entities of the items that are selected."""

    selection: Selection
    articles: Articles | None
    source: str

    @uncollected()
    def __call__(self, block: Block) -> Found:
        """Return what one block gives."""
        entities = []
        joined = []
        counts = Counter[str]()
        languages = set[str]()
        wiki = self.articles.corpus.wiki if self.articles else ""
        with finished_lookup(self.articles.records) if self.articles else nullcontext() as records:
            for place, item in block.items():
                if item.get("type", "item") in ("property", "lexeme"):
                    continue
                try:
                    if not QID.fullmatch(item["id"]):
                        raise ValueError("its id is no QID")
                    counts["items"] += 1
                    languages.update(self.selection.languages_of(item))
                    if not self.selection.admits(item):
                        continue
                    entity = self.selection.entity(item)
                    page = title(item, wiki)
                except (AttributeError, LookupError, TypeError, ValueError) as error:
                    fault = f"this is not an item as Wikidata's dump has them ({error!r:.200})"
                    raise InputError(f"{place}: {fault}. Give the dump as it was downloaded.") from None
                if entity is None:
                    counts["unnamed_items"] += 1
                    continue
                record = records.get(page) if records and page else None
                entities.append(with_article(entity, record, wiki, self.source) if records else entity)
                joined += [(page, entity.id)] if page and record else []
        return Found(entity_table(entities), joined, counts, languages)


class Parts:
    """Writes entities as parts of even size. Dumps repeat a few items, and the first of each counts."""

    def __init__(self, folder: Path, size: int) -> None:
        self._folder = folder
        self._size = size
        self._pending = ENTITIES.empty_table()
        self._parts = 0
        self._seen = bytearray()
        """A bit for each QID, so 16 MB for all of Wikidata."""
        self.rows = 0

    def add(self, entities: pa.Table) -> None:
        """Add those of these entities whose ids are new."""
        new = entities.filter(pa.array(map(self._is_new, entities["id"].to_pylist()), pa.bool_()))
        self.rows += len(new)
        self._pending = pa.concat_tables([self._pending, new]) if len(new) else self._pending
        while len(self._pending) >= self._size:
            self.flush()

    def flush(self) -> None:
        """Write one part of what is pending."""
        if len(self._pending):
            write_part(self._folder, self._parts, self._pending[: self._size].combine_chunks())
            self._pending = self._pending[self._size :]
            self._parts = self._parts + 1

    def _is_new(self, qid: str) -> bool:
        index, bit = divmod(int(qid[1:]), 8)
        if index >= len(self._seen):
            self._seen += bytes(index + 1 - len(self._seen))
        held = self._seen[index]
        self._seen[index] |= 1 << bit
        return held != self._seen[index]
