"""Copying a live knowledge base to another model, on Ray Data."""

from collections.abc import Iterable
from functools import partial

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.copying import Round, RowCopier, chunks
from kbexpand.kb.describing import describe_kb
from kbexpand.kb.install import install
from kbexpand.pipelines.cluster import Connection
from kbexpand.pipelines.pool import SMALLEST_CHUNK, finish, in_pool
from kbexpand.records.errors import InputError
from kbexpand.store.history import Forgotten, at_version, differences, hold
from kbexpand.store.replay import Replayed
from kbexpand.store.store import KB, Store
from kbexpand.store.table import open_table


def reencode(
    kb: AnyPath, out: AnyPath, model: str | None = None, workers: int | None = None, gpus: float | None = None
) -> tuple[int, Replayed]:
    """Returns the version of `kb` that `out` has caught up with. Calling again brings later writes."""
    KB.read(kb)
    if (kb := kb.resolve()) == out.resolve():
        raise InputError("--out is the knowledge base itself, which stays as it is. Give a new path.")
    if KB.holds(out):
        Round.of(Store(out), kb)
    install(out, model or describe_kb(store := Store(kb), store.last)["model"]["base"])
    copy, total = Store(out), Replayed()
    versions, copier = Round.of(copy, kb), RowCopier(kb, copy.path)
    with Connection(workers, gpus) as connection:
        while True:
            newest = open_table(kb)
            if fresh := versions.since == versions.until:  # Else a killed job's round is finished first.
                hold(newest)
                versions = Round(origin=versions.origin, since=versions.until, until=newest.version)
                versions.note(copy)
            try:
                changes = differences(*(at_version(newest, n) for n in (versions.since, versions.until)))
            except Forgotten as error:
                raise InputError(f"{out} is too far behind {kb}. Give a new path as --out.") from error
            cut = partial(chunks, versions, changes)
            results: Iterable[Replayed] = map(copier, cut(SMALLEST_CHUNK))
            if not (few := len(changes) <= SMALLEST_CHUNK):
                results = in_pool(connection, RowCopier(kb, copy.path), cut, len(changes))
            for replayed in results:
                total.update(replayed)
            first, versions.since = not versions.since, versions.until
            versions.note(copy)
            finish(connection, copy)
            if fresh and few and not first:
                return versions.until, total
