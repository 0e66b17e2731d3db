"""Expansion on Ray Data: a pool of actors encodes a corpus, and each commits its own chunks.

A chunk that is already stored encodes nothing, so repeating a killed job resumes it.
"""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.base import default_base
from kbexpand.kb.chunks import ChunkWriter, Tally, chunks, stale_ids
from kbexpand.kb.install import install
from kbexpand.kb.losses import wide_losses
from kbexpand.kb.renames import redirect, renamed, replaced
from kbexpand.kb.writer import layered, remove
from kbexpand.pipelines.cluster import Connection
from kbexpand.pipelines.pool import finish, in_pool
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import Corpus
from kbexpand.store.rows import ONLINE, Redirect
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import KB, Store
from kbexpand.store.upkeep import compact

log = logging.getLogger(__name__)


def expand(
    corpus_path: AnyPath,
    kb: AnyPath,
    model: str | None = None,
    *,
    source: str | None = None,
    sync: bool = False,
    force: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    workers: int | None = None,
    gpus: float | None = None,
) -> Tally:
    """Put a corpus's entities into `kb`, which is created if need be, and count what changed."""
    corpus = Corpus.open(corpus_path)
    source = corpus.name if source is None else source
    if source == ONLINE or not source.strip():
        raise InputError(f"a corpus's source cannot be {source!r}. Give another name with --source.")
    with _existing_or_stand_in(kb, dry_run) as kb, Connection(workers, gpus) as connection:
        stale, moved = list[str](), replaced(corpus)
        if KB.holds(kb):
            stale, moved = _departed(corpus, snapshot := Store(kb).snapshot(), source, sync)
            for doubt in () if force else _doubts(corpus, snapshot, source, len(stale), kb):
                if not dry_run:
                    raise InputError(doubt)
                log.warning(doubt)
        if model is not None or not KB.holds(kb):
            install(kb, default_base(corpus) if model is None else model, dry_run)
        store = Store(kb)
        store.upkeep = compact
        tally, writer = Tally(), ChunkWriter(store.path, corpus.name, source, overwrite, dry_run)
        for counted in in_pool(connection, writer, partial(chunks, corpus), corpus.entities):
            tally.update(counted)
        tally.record("removed", stale)
        tally.removed_edited = sorted(row.id for row in layered(store.snapshot(), stale))
        tally.record("renamed", list(moved))
        if not dry_run:
            redirect(store, source, moved)
            remove(store, source, stale)  # Last, so that an entity whose id changed is never absent.
            finish(connection, store)
    return tally


@contextmanager
def _existing_or_stand_in(kb: AnyPath, dry_run: bool) -> Iterator[AnyPath]:
    KB.check_target(kb)
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as folder:
        yield Path(folder) / "kb" if dry_run and not KB.holds(kb) else kb


def _departed(
    corpus: Corpus, snapshot: Snapshot, source: str, sync: bool
) -> tuple[list[str], dict[str, Redirect]]:
    """The ids to remove, and those that are to lead to another entity."""
    stale = stale_ids(corpus, snapshot, source) if sync or corpus.is_wikipedia else []
    moved = renamed(corpus, snapshot, source, stale)
    return [id_ for id_ in stale if sync and id_ not in moved], moved


def _doubts(corpus: Corpus, snapshot: Snapshot, source: str, removed: int, kb: AnyPath) -> Iterator[str]:
    """The reasons to think that the corpus is damaged."""
    held = len(snapshot.ids_from(source))
    entities = f"the {held:,} entities that {kb} has from {source!r}"
    if 10 * removed > held:
        yield (
            f"--sync would remove {removed:,} of {entities}, which is over a tenth. "
            "Check that the corpus is whole, then add --force."
        )
    if losses := wide_losses(corpus, snapshot, source):
        yield (
            f"this would {' and '.join(losses)} of {entities}, which is over half. "
            "Check the file's headers and --column, then add --force."
        )
