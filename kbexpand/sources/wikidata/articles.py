"""A Wikipedia corpus, joined to Wikidata's items by their sitelinks.

Its articles and their QIDs are kept in SQLite files, so that no process holds them all.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from kbexpand.records.core import Entity, surface_counts
from kbexpand.sources.corpus import DOCUMENTS, Corpus, read_part, write_part

IDS = "ids.sqlite"
"""The QID of each article's item."""


class Lookup:
    """Texts by title, in a file."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Store these titles with their texts. The first text of a title stays."""
        with self._database:
            self._database.executemany("insert or ignore into texts values (?, ?)", pairs)

    def get(self, title: str | None) -> str | None:
        """Return the text of a title, if it has one."""
        row = self._database.execute("select text from texts where title = ?", [title]).fetchone()
        return row and row[0]


@contextmanager
def new_lookup(path: Path) -> Iterator[Lookup]:
    """Give an empty lookup to fill."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "pragma journal_mode = off; pragma synchronous = off; "
            "create table texts (title text primary key, text)"
        )
        yield Lookup(database)


@contextmanager
def finished_lookup(path: Path) -> Iterator[Lookup]:
    """Give a lookup to read. It takes no lock, which a cluster's shared disk may lack."""
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        yield Lookup(database)


@dataclass(frozen=True)
class Articles:
    """A Wikipedia corpus, and the draft of the corpus that it is joined to."""

    corpus: Corpus
    draft: Path

    @property
    def records(self) -> Path:
        """The lookup of each article's entity."""
        return self.draft / "articles.sqlite"

    def index(self) -> None:
        """Write the lookup of the articles."""
        with new_lookup(self.records) as records:
            for table in map(read_part, self.corpus.entity_parts):
                records.add(zip(table["id"].to_pylist(), table["record"].to_pylist(), strict=True))

    def copy_documents(self, number: int) -> int:
        """Write one part with QIDs for titles, and without the links that have none. Returns its size."""
        pages = read_part(self.corpus.document_parts[number]).to_pylist()
        with finished_lookup(self.draft / IDS) as ids:
            for page in pages:
                mentions = (mention | {"entity": ids.get(mention["entity"])} for mention in page["mentions"])
                page["mentions"] = [mention for mention in mentions if mention["entity"]]
                page["id"] = ids.get(page["id"]) or page["id"]
        write_part(self.draft / "documents", number, pa.Table.from_pylist(pages, DOCUMENTS))
        return len(pages)


def with_article(entity: Entity, record: str | None, wiki: str, source: str) -> Entity:
    """Return an item with its article's names, links and sentences. With none, it has zero links."""
    if record is None:
        return entity.model_copy(update={"counts": {source: {}}})
    article = Entity.model_validate_json(record)
    names = dict.fromkeys([entity.name, *entity.aliases, article.name, *article.aliases])
    return entity.model_copy(
        update={
            "aliases": list(names)[1:],
            "description": entity.description or article.description,
            "sentences": article.sentences,
            "counts": {source: dict(surface_counts(article))},
            "same_as": [f"{wiki}:{article.id}"],
        }
    )
