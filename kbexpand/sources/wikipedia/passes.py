"""Exports to a corpus's documents and notes, in three passes over files in a draft folder.

A link can be resolved only once every page has been seen, and no pass holds more than one part.
"""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import mwparserfromhell
import pyarrow as pa
import pyarrow.parquet as pq
from mwparserfromhell.parser import ParserError

from kbexpand.records import Entity
from kbexpand.sources.corpus import DOCUMENTS, part_path, parts, write_part
from kbexpand.sources.grouping import NOTES, alias_note, entity_note
from kbexpand.sources.staging import PartWriter
from kbexpand.sources.wikipedia.disambiguation import TemplateFinder, is_disambiguation
from kbexpand.sources.wikipedia.export import read_export
from kbexpand.sources.wikipedia.prose import Prose, to_prose
from kbexpand.sources.wikipedia.site import ARTICLE, TEMPLATE, Site
from kbexpand.sources.wikipedia.titles import Titles, Version, save_titles

log = logging.getLogger(__name__)

_PAGES = pa.schema(
    {
        "title": pa.string(),
        "page_id": pa.int64(),
        "export": pa.int32(),
        "serial": pa.int64(),
        "timestamp": pa.string(),
        "redirect": pa.string(),
        "disambiguation": pa.bool_(),
        "content": pa.string(),  # Wikitext; once parsed, the JSON of its `Prose`.
    }
)


@dataclass
class Passes:
    draft: Path
    sites: dict[int, Site] = field(default_factory=dict)
    templates: set[str] = field(default_factory=set)

    @property
    def scratch(self) -> Path:
        return self.draft / "wiki"

    def split(self, exports: Sequence[Path]) -> int:
        """Write the exports' articles and redirects as parts, and return how many parts there are."""
        finder = TemplateFinder()
        self.scratch.mkdir()
        with PartWriter(self.scratch, _PAGES) as writer:
            for number, path in enumerate(exports):
                for page in read_export(path):
                    self.sites[number] = page.site
                    if page.namespace == TEMPLATE:
                        finder.add(page)
                    elif page.namespace == ARTICLE:
                        leaves_articles = page.redirect and page.site.link_kind(page.redirect) != "article"
                        writer.add(
                            {
                                "title": page.title,
                                "page_id": page.page_id,
                                "export": number,
                                "serial": writer.rows,
                                "timestamp": page.timestamp,
                                "redirect": "" if leaves_articles else page.redirect,
                                "disambiguation": False,
                                "content": page.wikitext if page.redirect is None else "",
                            }
                        )
                        if writer.rows % 100_000 == 0:
                            log.info("Read %s pages", f"{writer.rows:,}")
        self.templates = finder.names()
        return len(parts(self.scratch))

    def parse(self, part: int) -> Counter[str]:
        """Turn one part's wikitext into prose."""
        pages, counts = pq.read_table(part_path(self.scratch, part)).to_pylist(), Counter[str]()
        for page in pages:
            if page["redirect"] is not None:
                continue
            try:
                code = mwparserfromhell.parse(page["content"], skip_style_tags=True)
                page["disambiguation"] = is_disambiguation(page["title"], code, self.templates)
                prose = to_prose(code, self.sites[page["export"]])
            except (ParserError, RecursionError):  # The entity stays, with no text.
                prose, counts["unparsed_pages"] = Prose("", [], ""), counts["unparsed_pages"] + 1
            page["content"] = json.dumps([prose.text, prose.links, prose.lead], ensure_ascii=False)
        write_part(self.scratch / "parsed", part, pa.Table.from_pylist(pages, _PAGES))
        return counts

    def index_titles(self) -> None:
        save_titles(self._versions(), self.scratch / "titles.marisa")

    def _versions(self) -> Iterator[tuple[str, Version]]:
        for path in parts(self.scratch / "parsed"):
            for page in pq.read_table(path, columns=_PAGES.names[:-1]).to_pylist():
                order = page["timestamp"], page["serial"], self.sites[page["export"]].host
                yield page["title"], Version(*order, page["redirect"], page["disambiguation"])

    def resolve(self, part: int) -> Counter[str]:
        """Write one part's documents, and its notes of entities and aliases."""
        titles, counts = Titles(self.scratch / "titles.marisa"), Counter[str]()
        documents, notes = [], []
        for page in pq.read_table(part_path(self.scratch / "parsed", part)).to_pylist():
            title, newest = page["title"], titles.newest(page["title"])
            if newest is None or newest.serial != page["serial"]:
                continue
            if page["disambiguation"]:
                counts["disambiguation_pages"] += 1
            elif page["redirect"] is not None:
                counts["redirects"] += 1
                notes += [alias_note(target, title)] if (target := titles.resolve(title)) else []
            else:
                text, links, lead = json.loads(page["content"])
                attributes = {} if page["page_id"] is None else {"page_id": page["page_id"]}
                entity = Entity(id=title, name=title, description=lead, attributes=attributes)
                notes.append(entity_note(entity, title))
                mentions = [{"start": s, "end": e, "entity": titles.resolve(t)} for s, e, t in links]
                documents.append(
                    {"id": title, "text": text, "mentions": [m for m in mentions if m["entity"]]}
                )
        for folder, rows, schema in (("documents", documents, DOCUMENTS), ("notes", notes, NOTES)):
            if rows:
                write_part(self.draft / folder, part, pa.Table.from_pylist(rows, schema))
        counts["documents"] = len(documents)
        return counts
