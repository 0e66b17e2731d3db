"""Ingest of the sources that give whole entities: stream them into parts, which are then joined."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kbexpand.files.s3 import AnyPath, S3Path, remove_tree
from kbexpand.pipelines.cluster import is_cluster
from kbexpand.pipelines.joining import Tasks, finish_corpus
from kbexpand.records.core import Document, Entity
from kbexpand.records.errors import InputError
from kbexpand.records.labels import check_entity_id
from kbexpand.sources.catalogue import read_catalogue
from kbexpand.sources.corpus import CORPUS, DOCUMENTS, REPLACED, Replaced, to_page
from kbexpand.sources.files import read_records, unpacked_name
from kbexpand.sources.geonames import read_geonames
from kbexpand.sources.grouping import NOTES, entity_note
from kbexpand.sources.inputs.columns import Layout
from kbexpand.sources.staging import PartWriter

log = logging.getLogger(__name__)


def ingest_records(
    entities: Sequence[Path],
    documents: Sequence[Path],
    out: AnyPath,
    name: str | None = None,
    workers: int | None = None,
    layout: Layout | None = None,
) -> dict[str, Any]:
    """Make a corpus of entity files and labelled documents, and return its summary."""
    return _ingest("records", read_catalogue(entities, layout), documents, out, name, workers)


@contextmanager
def as_corpus(given: AnyPath, kb: AnyPath, layout: Layout) -> Iterator[AnyPath]:
    """Give a corpus as it is, or make one of a file, which is named after it and goes with the block."""
    if isinstance(given, S3Path) or given.is_dir() or not (given.exists() or given.suffix):
        if layout != Layout():
            raise InputError(f"{given} is no file, so the flags for reading files do not apply. Drop them.")
        yield given
        return
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
        # A cluster's workers see the place of the knowledge base, but not this machine's scratch folder.
        corpus = (kb.resolve() if is_cluster() else Path(scratch, "kb")).with_name(f".{Path(scratch).name}")
        try:
            ingest_records([given], [], corpus, unpacked_name(given).stem, layout=layout)
            yield corpus
        finally:
            remove_tree(corpus)


def ingest_entities(entities: Iterable[Entity], out: AnyPath, workers: int | None = None) -> dict[str, Any]:
    """Make a corpus of entities that have been read already, and return its summary."""
    return _ingest(
        "records", ((f"the id {entity.id!r}", entity) for entity in entities), [], out, None, workers
    )


def ingest_geonames(
    dumps: Sequence[Path], out: AnyPath, name: str | None = None, workers: int | None = None
) -> dict[str, Any]:
    """Make a corpus of GeoNames dumps, and return its summary."""
    return _ingest("geonames", read_geonames(dumps), [], out, name or "geonames", workers)


def _ingest(
    kind: str,
    entities: Iterable[tuple[str, Entity | Replaced]],
    documents: Sequence[Path],
    out: AnyPath,
    name: str | None,
    workers: int | None,
) -> dict[str, Any]:
    with CORPUS.writing(out) as draft:
        with (
            PartWriter(draft / "notes", NOTES) as notes,
            PartWriter(draft / "replaced", REPLACED) as replaced,
        ):
            for place, record in entities:
                _check_id(record.id, place)
                if isinstance(record, Replaced):
                    replaced.add(record._asdict())
                else:
                    notes.add(entity_note(record, place))
        with PartWriter(draft / "documents", DOCUMENTS) as pages:
            for _, document in read_records(Document, documents):
                pages.add(to_page(document))
        log.info("Read %s entities and %s documents", f"{notes.rows:,}", f"{pages.rows:,}")
        with Tasks(out, workers) as tasks:
            summary = {"name": name or out.resolve().name, "documents": pages.rows}
            return finish_corpus(tasks, draft, summary, expected_entities=notes.rows, kind=kind)


def _check_id(entity_id: str, place: str) -> None:
    try:
        check_entity_id(entity_id)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
