"""Ingesting OpenStreetMap: one process streams the extracts, and Ray Data keys and groups their objects."""

import logging
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from kbexpand.files.s3 import AnyPath
from kbexpand.pipelines.joining import Tasks, join_in_buckets
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import CORPUS, parts
from kbexpand.sources.grouping import Joined
from kbexpand.sources.osm import groups
from kbexpand.sources.osm.boundaries import Boundaries, read_boundaries
from kbexpand.sources.osm.extract import Extracts, file_format
from kbexpand.sources.staging import PartWriter

log = logging.getLogger(__name__)


def ingest_osm(
    files: Sequence[Path],
    out: AnyPath,
    boundaries: Path | None = None,
    name: str | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Make a corpus of these extracts' groups, and return its summary."""
    for path in files:
        file_format(path)  # A mistyped last file should not cost the time of reading the first.
    given = list(read_boundaries(boundaries)) if boundaries else []
    with CORPUS.writing(out) as draft:
        extracts = Extracts(draft)
        with PartWriter(draft / "objects", groups.OBJECTS) as objects:
            for path in files:
                before = objects.rows
                for found in extracts.read(path):
                    objects.add(groups.to_row(found))
                    if objects.rows % 250_000 == 0:
                        log.info("Read %s named objects", f"{objects.rows:,}")
                if objects.rows == before:
                    raise InputError(
                        f"{path} has no node, way or relation with a name tag. "
                        "Give an extract, or the answer to an Overpass query that ends in `out center;`."
                    )
        extracts.faults["broken_polygons"] += given.count(None)
        areas = [*extracts.areas, *filter(None, given)]
        with Tasks(out, workers) as tasks:
            keyed = partial(groups.keyed, boundaries=Boundaries(areas))
            totals = join_in_buckets(tasks, draft, parts(draft / "objects"), objects.rows, keyed, _join)
        shutil.rmtree(draft / "objects")
        summary = {"name": name or "osm", "documents": 0, "entities": totals["entities"]}
        summary |= {"objects": objects.rows, "boundaries": len(areas), **extracts.faults}
        CORPUS.write(draft, **summary, kind="osm")
        return summary


def _join(rows: list[dict[str, Any]]) -> Joined:
    return Joined(groups.join(rows), links=0, unknown_links=0)
