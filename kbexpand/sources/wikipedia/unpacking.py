"""An export, or a section of one, as Parquet parts of its articles and redirects."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from kbexpand.sources.staging import PartWriter
from kbexpand.sources.wikipedia.disambiguation import TemplateFinder
from kbexpand.sources.wikipedia.export import read_export
from kbexpand.sources.wikipedia.multistream import sections
from kbexpand.sources.wikipedia.site import ARTICLE, TEMPLATE, Site

log = logging.getLogger(__name__)

PAGES = pa.schema(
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
class Unpacked:
    """What an export told of its wiki, besides its pages."""

    site: Site | None = None
    templates: TemplateFinder = field(default_factory=TemplateFinder)


@dataclass(frozen=True)
class Packed:
    """An export, or a section of one, that one task unpacks."""

    export: int
    number: int
    path: Path
    folder: Path
    """Where its parts go."""
    section: str | None = None
    """What messages call it, if it is a copy of one section of a dump."""

    def unpack(self) -> Unpacked:
        """Write its articles and redirects as parts, and return what else it told."""
        found = Unpacked()
        with PartWriter(self.folder, PAGES) as writer:
            for page in read_export(self.path, self.section):
                found.site = page.site
                if page.namespace == TEMPLATE:
                    found.templates.add(page)
                elif page.namespace == ARTICLE:
                    leaves_articles = page.redirect and page.site.link_kind(page.redirect) != "article"
                    writer.add(
                        {
                            "title": page.title,
                            "page_id": page.page_id,
                            "export": self.export,
                            "serial": self.number << 32 | writer.rows,
                            "timestamp": page.timestamp,
                            "redirect": "" if leaves_articles else page.redirect,
                            "disambiguation": False,
                            "content": page.wikitext if page.redirect is None else "",
                        }
                    )
                    if writer.rows % 100_000 == 0:
                        log.info("Read %s pages of %s", f"{writer.rows:,}", self.path)
        return found


def cut(exports: Sequence[Path], scratch: Path) -> Iterator[Packed]:
    """Yield the files to unpack. Sections are copied to `scratch`, since workers may not see the dump."""
    number = 0
    for export, path in enumerate(exports):
        first = number
        for start, content in sections(path):
            copy = scratch / f"{number}.xml.bz2"
            copy.write_bytes(content)
            yield Packed(export, number, copy, scratch / str(number), f"{path}, from byte {start:,},")
            number += 1
        if number == first:
            yield Packed(export, number, path, scratch / str(number))
            number += 1
