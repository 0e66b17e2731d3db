"""The corpus: entities with their evidence, and documents with their links, as Parquet."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import pyarrow as pa
import pyarrow.parquet as pq

from kbexpand.files.folders import Format
from kbexpand.files.s3 import AnyPath, files_under
from kbexpand.migrations.corpora import upgrade_corpus
from kbexpand.records.core import Document, Entity, surface_counts, to_json

CORPUS = Format("corpus", "corpus.json", version=1, made_by="kbexpand ingest")

ENTITIES = pa.schema({"id": pa.string(), "links": pa.int64(), "record": pa.string()})
_MENTION = pa.struct({"start": pa.int64(), "end": pa.int64(), "entity": pa.string()})
DOCUMENTS = pa.schema({"id": pa.string(), "text": pa.string(), "mentions": pa.list_(_MENTION)})

REPLACED = pa.schema({"id": pa.string(), "by": pa.string(), "name": pa.string()})

Folder = TypeVar("Folder", bound=AnyPath)
Page = dict[str, Any]
"""A row of `DOCUMENTS`."""


class Replaced(NamedTuple):
    """An id that now stands for another entity of the corpus, and the name that it had."""

    id: str
    by: str
    name: str | None = None


def to_page(document: Document) -> Page:
    """Return a document as the corpus keeps it: its text and its labelled mentions, in order."""
    links = sorted({(m.start, m.end, m.entity) for m in document.mentions or () if m.entity is not None})
    return {
        "id": None if document.id is None else str(document.id),
        "text": document.text,
        "mentions": [{"start": start, "end": end, "entity": entity} for start, end, entity in links],
    }


def entity_table(entities: Iterable[Entity]) -> pa.Table:
    """Return entities as a table of `ENTITIES`."""
    rows = [{"id": e.id, "links": surface_counts(e).total(), "record": to_json(e)} for e in entities]
    return pa.Table.from_pylist(rows, ENTITIES)


def parse_entities(table: pa.Table) -> list[Entity]:
    """Return the entities in a table of `ENTITIES`."""
    return [Entity.model_validate_json(record) for record in table["record"].to_pylist()]


def write_part(folder: Path, number: int, table: pa.Table) -> None:
    """Write a table as the part with this number."""
    folder.mkdir(exist_ok=True)
    pq.write_table(table, part_path(folder, number), compression="zstd")


def part_path(folder: Path, number: int) -> Path:
    """Return the path of the part with this number."""
    return folder / f"part-{number:05}.parquet"


def parts(folder: Folder) -> list[Folder]:
    """Return the parts in a folder, in order."""
    names = sorted(name for name in files_under(folder) if fnmatch(name, "part-*.parquet"))
    return [cast(Folder, folder / name) for name in names]


def read_part(part: AnyPath, columns: list[str] | None = None) -> pa.Table:
    """Return a part's table, or some of its columns."""
    with part.open("rb") as file:
        return pq.ParquetFile(file).read(columns)


def count_rows(part: AnyPath) -> int:
    """Return the number of a part's rows, without reading them."""
    with part.open("rb") as file:
        return pq.read_metadata(file).num_rows


@dataclass(frozen=True)
class Corpus:
    """A finished corpus, as its manifest describes it."""

    path: AnyPath
    name: str
    """The source that its counts are filed under, and that its rows get by default."""
    entities: int
    documents: int
    kind: str
    """The kind of `ingest` that made it, such as records or osm."""
    wiki: str
    """The name under which Wikidata links to its pages, such as enwiki, if it is of a wiki."""
    languages: Sequence[str]
    """Those that the user chose from Wikidata."""

    @classmethod
    def open(cls, path: AnyPath) -> "Corpus":
        """Return the corpus in this folder."""
        manifest = upgrade_corpus(CORPUS.read(path))
        return cls(
            CORPUS.content(path).resolve(),
            manifest["name"],
            manifest["entities"],
            manifest["documents"],
            manifest["kind"],
            wiki=manifest.get("wiki", manifest["name"]),
            languages=tuple(manifest.get("languages", ())),
        )

    @property
    def is_wikipedia(self) -> bool:
        """Whether `ingest wikipedia` made it."""
        return self.kind == "wikipedia"

    @property
    def is_osm(self) -> bool:
        """Whether `ingest osm` made it."""
        return self.kind == "osm"

    @property
    def entity_parts(self) -> Sequence[AnyPath]:
        """The files of its entities."""
        return parts(self.path / "entities")

    @property
    def document_parts(self) -> Sequence[AnyPath]:
        """The files of its documents."""
        return parts(self.path / "documents")

    def entity_columns(self, *columns: str) -> pa.Table:
        """Return these columns of all its entities."""
        tables = [read_part(part, list(columns)) for part in self.entity_parts]
        return pa.concat_tables([ENTITIES.empty_table().select(columns), *tables])

    def read_entities(self) -> Iterator[Entity]:
        """Yield its entities."""
        for part in self.entity_parts:
            yield from parse_entities(read_part(part))

    def read_replaced(self) -> Iterator[Replaced]:
        """Yield the ids that now stand for others."""
        for part in parts(self.path / "replaced"):
            yield from (Replaced(**row) for row in read_part(part).to_pylist())

    def read_pages(self) -> Iterator[Page]:
        """Yield its documents."""
        for part in self.document_parts:
            yield from read_part(part).to_pylist()
