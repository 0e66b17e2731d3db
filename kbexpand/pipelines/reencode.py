"""Copying a live knowledge base to another model, on Ray Data."""

import logging
from collections.abc import Iterable
from functools import partial

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.copying import Copied, Round, RowCopier, chunks
from kbexpand.kb.describing import describe_kb
from kbexpand.kb.install import install
from kbexpand.pipelines.cluster import Connection
from kbexpand.pipelines.pool import SMALLEST_CHUNK, finish, in_pool
from kbexpand.records.errors import InputError, begun
from kbexpand.store.history import Forgotten, at_version, differences, hold
from kbexpand.store.store import KB, Store
from kbexpand.store.table import open_table

log = logging.getLogger(__name__)


def reencode(
    kb: AnyPath, out: AnyPath, model: str | None = None, workers: int | None = None, gpus: float | None = None
) -> tuple[int, Copied]:
    """Return the version of `kb` that `out` has caught up with. Calling again brings later writes."""
    KB.read(kb)
    kb = kb.resolve()
    if kb == out.resolve():
        raise InputError("--out is the knowledge base itself, which stays as it is. Give a new path.")
    is_resumed = KB.holds(out) and Round.of(Store(out), kb).until > 0
    if model or not is_resumed:
        install(out, model or _default_model(Store(kb)))
    copy = Store(out)
    total = Copied()
    versions = Round.of(copy, kb)
    copier = RowCopier(kb, copy.path)
    with Connection(workers, gpus) as connection, begun("the copying"):
        while True:
            newest = open_table(kb)
            versions.check(newest)
            fresh = versions.since == versions.until  # Else a killed job's round is finished first.
            if fresh:
                hold(newest)
                versions = versions.next(newest)
                versions.note(copy)
            try:
                changes = differences(*(at_version(newest, n) for n in (versions.since, versions.until)))
            except Forgotten as error:
                raise InputError(f"{out} is too far behind {kb}. Give a new path as --out.") from error
            cut = partial(chunks, versions, changes)
            few = len(changes) <= SMALLEST_CHUNK  # Even on a cluster, so that it can catch up.
            if few:
                results: Iterable[Copied] = map(copier, cut(SMALLEST_CHUNK))
            else:
                results = in_pool(connection, RowCopier(kb, copy.path), cut, len(changes))
            for copied in results:
                total.written += copied.written
                total.kept += copied.kept
            first = not versions.since
            versions.since = versions.until
            versions.note(copy)
            finish(connection, copy)
            if fresh and few and not first:
                return versions.until, total


def _default_model(store: Store) -> str:
    """A model that its user trained stays. Any other gives way to this release's on the same base."""
    model = describe_kb(store, store.last)["model"]
    if not model["trained"]:
        return model["base"]
    log.info(
        "Keeping the trained model. To leave it for this release's default, add --model %s.", model["base"]
    )
    return str(store.model_folder(store.last.model_id))
