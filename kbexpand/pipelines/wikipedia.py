"""Ingesting MediaWiki exports: one process unpacks them, and Ray Data parses and groups their pages."""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ray.data

from kbexpand.errors import InputError
from kbexpand.pipelines.cluster import connected
from kbexpand.pipelines.ingest import corpus_draft, finish_corpus
from kbexpand.sources.files import open_bytes
from kbexpand.sources.wikipedia.passes import Passes

log = logging.getLogger(__name__)


def ingest_wikipedia(exports: Sequence[Path], out: Path, name: str | None = None) -> dict[str, Any]:
    """Make a corpus of these exports' articles, and return its summary."""
    for path in exports:
        open_bytes(path).close()  # A mistyped last file should not cost the hours of reading the first.
    with corpus_draft(out) as draft:
        passes = Passes(draft)
        parts = passes.split(exports)
        counts = Counter(documents=0, redirects=0, disambiguation_pages=0, unparsed_pages=0)
        with connected():
            counts.update(_for_each_part(passes.parse, parts, "Parsed"))
            passes.index_titles()
            counts.update(_for_each_part(passes.resolve, parts, "Resolved the links of"))
            shutil.rmtree(passes.scratch)
            wiki = next((site.name for site in passes.sites.values() if site.name), out.resolve().name)
            return finish_corpus(draft, {"name": name or wiki, **counts}, counts["documents"])


def _for_each_part(function: Callable[[int], Counter[str]], parts: int, verb: str) -> Counter[str]:
    def run(row: dict[str, int]) -> dict[str, str]:
        try:
            return {"counts": json.dumps(function(int(row["id"]))), "fault": ""}
        except InputError as error:  # Returned as data: Ray would wrap it in a traceback.
            return {"counts": "{}", "fault": str(error)}

    total = Counter[str]()
    reports = ray.data.range(parts, override_num_blocks=parts).map(run).iter_rows() if parts else ()
    for done, report in enumerate(reports, 1):
        if report["fault"]:
            raise InputError(report["fault"])
        total.update(json.loads(report["counts"]))
        if done == parts or done % 50 == 0:
            log.info("%s %s of %s parts", verb, f"{done:,}", f"{parts:,}")
    return total
