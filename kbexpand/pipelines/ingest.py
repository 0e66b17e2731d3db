"""Ingest: stream the input into parts, then let Ray Data join entities with their evidence."""

import logging
import math
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import ray.data

from kbexpand.errors import InputError
from kbexpand.folders import whole_folder
from kbexpand.pipelines.cluster import connected
from kbexpand.records import Document, Entity
from kbexpand.sources.corpus import CORPUS, DOCUMENTS, entity_table, parts, to_page, write_part
from kbexpand.sources.files import read_records
from kbexpand.sources.grouping import NOTES, entity_note, join, link_notes
from kbexpand.sources.staging import PartWriter

log = logging.getLogger(__name__)

ENTITIES_PER_PART = 10_000


def ingest_records(
    entities: Sequence[Path], documents: Sequence[Path], out: Path, name: str | None = None
) -> dict[str, Any]:
    """Make a corpus of JSON Lines records, and return its summary."""
    with corpus_draft(out) as draft:
        with PartWriter(draft / "notes", NOTES) as notes:
            for place, entity in read_records(Entity, entities):
                notes.add(entity_note(entity, place))
        with PartWriter(draft / "documents", DOCUMENTS) as pages:
            for _, document in read_records(Document, documents):
                pages.add(to_page(document))
        log.info("Read %s entities and %s documents", f"{notes.rows:,}", f"{pages.rows:,}")
        with connected():
            summary = {"name": name or out.resolve().name, "documents": pages.rows}
            return finish_corpus(draft, summary, expected_entities=notes.rows)


@contextmanager
def corpus_draft(out: Path) -> Iterator[Path]:
    CORPUS.check_target(out)
    with whole_folder(out, replace=True) as draft:
        yield draft


def finish_corpus(draft: Path, summary: dict[str, Any], expected_entities: int) -> dict[str, Any]:
    """Turn the draft's notes and documents into its entities, and write its manifest."""
    totals = Counter(entities=0, links=0, unknown_links=0)
    files = [{"path": str(path)} for path in parts(draft / "notes") + parts(draft / "documents")]
    if files:
        buckets = max(1, math.ceil(expected_entities / ENTITIES_PER_PART))
        source = summary["name"] if summary["documents"] else None
        reports = (
            ray.data.from_items(files, override_num_blocks=len(files))
            .map_batches(_read_notes, batch_size=1, fn_kwargs={"buckets": buckets})
            .groupby("bucket", num_partitions=buckets)
            .map_groups(_join_bucket, batch_format="pyarrow", fn_kwargs={"draft": draft, "source": source})
        )
        for report in reports.take_all():
            if fault := report.pop("fault"):
                raise InputError(fault)
            totals.update(report)
    shutil.rmtree(draft / "notes", ignore_errors=True)
    summary = {**summary, **totals}
    CORPUS.write(draft, **summary)
    return summary


def _read_notes(batch: dict[str, Any], buckets: int) -> pa.Table:
    table = pq.read_table(batch["path"][0])
    if "mentions" in table.column_names:
        table = pa.Table.from_pylist(link_notes(table.to_pylist()), NOTES)
    return table.append_column("bucket", pa.array(table["hash"].to_numpy() % buckets))


def _join_bucket(notes: pa.Table, draft: Path, source: str | None) -> dict[str, list[Any]]:
    try:
        joined = join(notes.to_pylist(), source)
    except InputError as error:  # Returned as data: Ray would wrap it in a traceback.
        return {"fault": [str(error)], "entities": [0], "links": [0], "unknown_links": [0]}
    if joined.entities:
        write_part(draft / "entities", notes["bucket"][0].as_py(), entity_table(joined.entities))
    return {
        "fault": [""],
        "entities": [len(joined.entities)],
        "links": [joined.links],
        "unknown_links": [joined.unknown_links],
    }
