"""Expansion on Ray Data: a pool of actors encodes a corpus, and each commits its own chunks.

A chunk that is already stored encodes nothing, so repeating a killed job resumes it.
"""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from kbexpand.files.locks import locked
from kbexpand.files.s3 import AnyPath
from kbexpand.kb.base_choice import default_base, explain_choice
from kbexpand.kb.chunks import ChunkWriter, Tally, chunks
from kbexpand.kb.departures import Departures, departures
from kbexpand.kb.import_checks import check_collisions, signs_of_damage
from kbexpand.kb.incoming import Claim, Incoming, StoredIds
from kbexpand.kb.install import awaits_base, create_awaiting_base, create_with, install, settle_base
from kbexpand.kb.regrouping import regrouped
from kbexpand.kb.succession import survivors
from kbexpand.kb.writer import layered
from kbexpand.pipelines.cluster import Connection
from kbexpand.pipelines.pool import finish, in_pool
from kbexpand.records.errors import InputError, Unfinished, begun
from kbexpand.sources.corpus import Corpus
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
    id_prefix: str = "",
    take_over: Sequence[str] = (),
    former: Sequence[str] = (),
    workers: int | None = None,
    gpus: float | None = None,
) -> Tally:
    """Put a corpus's entities into `kb`, which is created if need be, and count what changed.

    It raises `InputError` only before it has changed anything. It waits for another import of its source.
    """
    if former and not sync:
        raise InputError("--former-source also removes what those sources have left over. Add --sync.")
    claim = Claim(tuple(take_over), tuple(former))
    incoming = _opened(corpus_path, source, claim, id_prefix)
    source = incoming.source
    with _existing_or_stand_in(kb, dry_run) as path, Connection(workers, gpus) as connection:
        is_new = not KB.holds(path)
        if is_new:
            _create(path, model, incoming.corpus, shown_as=kb)
        store = Store(path)
        store.upkeep = compact
        with _turn(store, source, dry_run) as confirm_turn:
            incoming = _opened(corpus_path, source, claim, id_prefix)  # A wait may have outlasted it.
            incoming, departing = _planned(incoming, store.snapshot(), sync)
            for doubt in () if force else signs_of_damage(incoming, store.last, len(departing.removed), kb):
                if not dry_run:
                    raise InputError(doubt)
                log.warning(doubt)
            if not is_new:
                _update_model(store, model, incoming.corpus, dry_run)
            writer = ChunkWriter(
                store.path,
                incoming.corpus.name,
                source,
                overwrite,
                dry_run,
                claim,
                incoming.stored_ids,
                survivors(store.last, departing.removed),
            )
            if dry_run:
                return _imported(connection, writer, incoming.corpus, store, departing, confirm_turn)
            with begun("the import"):
                tally = _imported(connection, writer, incoming.corpus, store, departing, confirm_turn)
                confirm_turn()
                incoming.check_unchanged()
                departing.write(store, incoming)  # Last, so that an entity whose id changed is never absent.
        with begun("the import"):
            finish(connection, store)
    if tally.foreign:
        raise Unfinished(
            f"another source imported {len(tally.foreign):,} of these ids meanwhile, such as "
            f"{min(tally.foreign)!r}. Those were left alone, and the rest is imported. "
            "Repeat the command to learn which source, and how to keep both."
        )
    return tally


def _imported(
    connection: Connection,
    writer: ChunkWriter,
    corpus: Corpus,
    store: Store,
    departing: Departures,
    confirm_turn: Callable[[], None],
) -> Tally:
    """Store the entities, and count them together with what is to go."""
    tally = Tally()
    for counted in in_pool(connection, writer, partial(chunks, corpus), corpus.entities):
        tally.update(counted)
        confirm_turn()
    tally.record("removed", departing.removed)
    tally.removed_edited = sorted(row.id for row in layered(store.snapshot(), departing.removed))
    tally.record("renamed", list(departing.moved))
    return tally


def _opened(corpus_path: AnyPath, source: str | None, claim: Claim, id_prefix: str) -> Incoming:
    corpus = Corpus.open(corpus_path)
    incoming = Incoming(corpus, corpus.name if source is None else source, claim, StoredIds(id_prefix))
    incoming.check()
    return incoming


@contextmanager
def _existing_or_stand_in(kb: AnyPath, dry_run: bool) -> Iterator[AnyPath]:
    KB.check_target(kb)
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as folder:
        yield Path(folder) / "kb" if dry_run and not KB.holds(kb) else kb


def _turn(store: Store, source: str, dry_run: bool) -> AbstractContextManager[Callable[[], None]]:
    """Imports of one source take turns. Two at once would leave a mixture of their files."""
    if dry_run:
        return nullcontext(lambda: None)
    name = hashlib.sha256(source.encode()).hexdigest()[:20]
    return locked(store.path / "locks" / name, f"Waiting for another import of {source!r} to end.")


def _planned(incoming: Incoming, snapshot: Snapshot, sync: bool) -> tuple[Incoming, Departures]:
    """With the ids that its entities are to keep, and what is to go."""
    groups = regrouped(incoming, snapshot)
    if groups.kept:
        incoming = replace(incoming, stored_ids=replace(incoming.stored_ids, kept=groups.kept))
    check_collisions(incoming, snapshot)
    return incoming, departures(incoming, snapshot, groups, sync)


def _create(kb: AnyPath, model: str | None, corpus: Corpus, shown_as: AnyPath) -> None:
    if model is not None:
        install(kb, model)
    elif not corpus.entities:
        create_awaiting_base(kb)
    else:
        base = default_base(corpus)
        if create_with(kb, base):
            _report_choice(base, shown_as)


def _update_model(store: Store, model: str | None, corpus: Corpus, dry_run: bool) -> None:
    if model is not None:
        install(store.path, model, dry_run)
    elif corpus.entities and awaits_base(store):
        base = default_base(corpus)
        if dry_run or settle_base(store, base):
            _report_choice(base, store.path)


def _report_choice(base: str, kb: AnyPath) -> None:
    log.info("%s", explain_choice(base, kb, "import into a new one with `--model {}`"))
