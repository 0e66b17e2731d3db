"""Expansion on Ray Data: a pool of actors encodes a corpus, and each commits its own chunks.

A chunk that is already stored encodes nothing, so repeating a killed job resumes it.
"""

import gc
import logging
import math
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import ray.data
import torch

from kbexpand.encoding.base import default_base
from kbexpand.encoding.chunks import Chunk, ChunkWriter, Tally, chunks, stale_ids
from kbexpand.encoding.install import install
from kbexpand.encoding.renames import redirect, renamed
from kbexpand.encoding.writer import remove
from kbexpand.errors import InputError
from kbexpand.pipelines.cluster import connected, share_out
from kbexpand.pipelines.progress import duration
from kbexpand.sources.corpus import Corpus
from kbexpand.store.rows import ONLINE
from kbexpand.store.store import KB, Store
from kbexpand.store.upkeep import clean_up, compact, merge_fragments, merge_shards

log = logging.getLogger(__name__)

_SMALLEST_CHUNK = 512
_CHUNKS_PER_WORKER = 4
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
"""Otherwise glibc hands each batch's tensors back to the system, and page faults cost a tenth of the time."""


def expand(
    corpus_path: Path,
    kb: Path,
    model: str | None = None,
    *,
    source: str | None = None,
    sync: bool = False,
    force: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    workers: int | None = None,
) -> Tally:
    """Put a corpus's entities into `kb`, which is created if need be, and count what changed."""
    corpus = Corpus.open(corpus_path)
    source = corpus.name if source is None else source
    if source == ONLINE or not source.strip():
        raise InputError(f"a corpus's source cannot be {source!r}. Give another name with --source.")
    with _existing_or_stand_in(kb, dry_run) as kb, ExitStack() as stack:
        stale, moved = _departed(corpus, kb, source, sync, force, dry_run)
        if model is not None or not KB.holds(kb):
            install(kb, default_base(corpus) if model is None else model, dry_run)
        store = Store(kb)
        store.upkeep = compact
        stack.enter_context(connected(workers or 0))
        tally = _write(corpus, ChunkWriter(store.path, corpus.name, source, overwrite, dry_run), workers)
        tally.record("removed", stale)
        tally.record("renamed", list(moved))
        if not dry_run:
            redirect(store, source, moved)
            remove(store, source, stale)  # Last, so that an entity whose id changed is never absent.
            merge_shards(store, partial(_merge_in_parallel, store.path))
            clean_up(store)
    return tally


@contextmanager
def _existing_or_stand_in(kb: Path, dry_run: bool) -> Iterator[Path]:
    KB.check_target(kb)
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as folder:
        yield Path(folder) / "kb" if dry_run and not KB.holds(kb) else kb


def _departed(
    corpus: Corpus, kb: Path, source: str, sync: bool, force: bool, dry_run: bool
) -> tuple[list[str], dict[str, str]]:
    """The ids to remove, and the new title of each renamed page."""
    if not KB.holds(kb) or not (sync or corpus.is_wikipedia):
        return [], {}
    stale, held = stale_ids(corpus, snapshot := Store(kb).snapshot(), source)
    moved = renamed(corpus, snapshot, stale)
    stale = [id_ for id_ in stale if sync and id_ not in moved]
    if 10 * len(stale) > held and not force:
        warning = (
            f"--sync would remove {len(stale):,} of the {held:,} entities that {kb} has from {source!r}, "
            "which is over a tenth. Check that the corpus is whole, then add --force."
        )
        if not dry_run:
            raise InputError(warning)
        log.warning(warning)
    return stale, moved


def _write(corpus: Corpus, writer: ChunkWriter, workers: int | None) -> Tally:
    tally = Tally()
    if not corpus.entities:
        return tally
    workers, cpus, gpus = share_out(workers, at_most=math.ceil(corpus.entities / _SMALLEST_CHUNK))
    size = max(_SMALLEST_CHUNK, math.ceil(corpus.entities / workers / _CHUNKS_PER_WORKER))
    # Actors get file names and return counts. No task reads or writes, so they can take every CPU.
    work = [asdict(chunk) for chunk in chunks(corpus, size)]
    reports = ray.data.from_items(work, override_num_blocks=len(work)).map(
        _Actor,
        fn_constructor_args=(writer, cpus),
        compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=1),
        num_cpus=cpus,
        num_gpus=gpus,
        runtime_env={"env_vars": _KEEP_MEMORY},
        # A cluster may lose a node. On one machine an actor dies of lack of memory, and would again.
        max_restarts=-1 if os.environ.get("RAY_ADDRESS") else 0,
    )
    began = time.monotonic()
    for report in reports.iter_rows():
        tally.update(Tally.model_validate_json(report["tally"]))
        left = (time.monotonic() - began) * (corpus.entities / tally.entities - 1)
        log.info("%s of %s entities, %s left", f"{tally.entities:,}", f"{corpus.entities:,}", duration(left))
    return tally


def _merge_in_parallel(kb: Path, groups: list[list[int]]) -> None:
    log.info("Merging the indexes")
    _, cpus, gpus = share_out(None, at_most=len(groups))
    tasks = ray.data.from_items([{"fragments": group} for group in groups], override_num_blocks=len(groups))
    tasks.map(_merge, fn_kwargs={"kb": kb, "threads": cpus}, num_cpus=cpus, num_gpus=gpus).materialize()


def _merge(group: dict[str, Any], kb: Path, threads: int) -> dict[str, Any]:
    faiss.omp_set_num_threads(threads)
    merge_fragments(Store(kb), list(map(int, group["fragments"])))
    return group


class _Actor:
    def __init__(self, writer: ChunkWriter, threads: int) -> None:
        torch.set_num_threads(threads)
        gc.freeze()  # A chunk's many records would have the collector walk all of torch again and again.
        self._writer = writer

    def __call__(self, chunk: dict[str, Any]) -> dict[str, str]:
        return {"tally": self._writer(Chunk(**chunk)).model_dump_json()}
