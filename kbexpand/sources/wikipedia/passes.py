"""Exports to a corpus's documents and notes, in three passes over files in a draft folder.

A link can be resolved only once every page has been seen, and no pass holds more than one part.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from mwparserfromhell.parser import ParserError

from kbexpand.records.core import Entity
from kbexpand.sources.corpus import DOCUMENTS, part_path, parts, write_part
from kbexpand.sources.grouping import NOTES, alias_note, entity_note
from kbexpand.sources.staging import uncollected
from kbexpand.sources.wikipedia.disambiguation import TemplateFinder, is_disambiguation
from kbexpand.sources.wikipedia.markup import Marked
from kbexpand.sources.wikipedia.prose import Prose, to_prose
from kbexpand.sources.wikipedia.site import Site
from kbexpand.sources.wikipedia.titles import Titles, Version, save_titles
from kbexpand.sources.wikipedia.unpacking import PAGES, Packed, Unpacked


@dataclass
class Passes:
    """The steps of one ingest. `parse` and `resolve` run on workers, a part at a time."""

    draft: Path
    sites: dict[int, Site] = field(default_factory=dict)
    templates: set[str] = field(default_factory=set)

    @property
    def scratch(self) -> Path:
        """The folder of the files between the passes."""
        return self.draft / "wiki"

    def gather(self, files: Sequence[tuple[Packed, Unpacked]]) -> int:
        """Number the parts of all the files, which are in order, and return how many there are."""
        finder = TemplateFinder()
        count = 0
        for packed, unpacked in files:
            finder.update(unpacked.templates)
            if unpacked.site:
                self.sites[packed.export] = unpacked.site
            if packed.section:
                packed.path.unlink()
            for path in parts(packed.folder):
                path.rename(part_path(self.scratch, count))
                count += 1
        self.templates = finder.names()
        return count

    @uncollected()
    def parse(self, part: int) -> Counter[str]:
        """Turn one part's wikitext into prose."""
        pages = pq.read_table(part_path(self.scratch, part)).to_pylist()
        counts = Counter[str]()
        for page in pages:
            if page["redirect"] is not None:
                continue
            try:
                marked = Marked(page["content"], self.sites[page["export"]])
                page["disambiguation"] = is_disambiguation(page["title"], marked, self.templates)
                prose = to_prose(marked)
            except (ParserError, RecursionError):  # The entity stays, with no text.
                prose = Prose("", [], "")
                counts["unparsed_pages"] = counts["unparsed_pages"] + 1
            page["content"] = json.dumps([prose.text, prose.links, prose.lead], ensure_ascii=False)
        write_part(self.scratch / "parsed", part, pa.Table.from_pylist(pages, PAGES))
        return counts

    def index_titles(self) -> None:
        """Write what each title stands for, once every part is parsed."""
        save_titles(self._versions(), self.scratch / "titles.marisa")

    def _versions(self) -> Iterator[tuple[str, Version]]:
        for path in parts(self.scratch / "parsed"):
            for page in pq.read_table(path, columns=PAGES.names[:-1]).to_pylist():
                order = page["timestamp"], page["serial"], self.sites[page["export"]].host
                yield page["title"], Version(*order, page["redirect"], page["disambiguation"])

    @uncollected()
    def resolve(self, part: int) -> Counter[str]:
        """Write one part's documents, and its notes of entities and aliases."""
        titles = Titles(self.scratch / "titles.marisa")
        counts = Counter[str]()
        documents = []
        notes = []
        for page in pq.read_table(part_path(self.scratch / "parsed", part)).to_pylist():
            title = page["title"]
            newest = titles.newest(page["title"])
            if newest is None or newest.serial != page["serial"]:
                continue
            if page["disambiguation"]:
                counts["disambiguation_pages"] += 1
            elif page["redirect"] is not None:
                counts["redirects"] += 1
                target = titles.resolve(title)
                if target:
                    notes.append(alias_note(target, title))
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
