"""Reaching a knowledge base's Lance table, on a disk or in S3."""

import json
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import lance
import numpy as np
import pyarrow as pa

from kbexpand.files import s3
from kbexpand.files.s3 import AnyPath
from kbexpand.records.errors import Damaged, Unavailable, storage_error, storage_errors

TABLE = "entities.lance"
MODEL_KEY = "kbexpand.model"
"""The table's setting that names the installed model, so that installing one is a commit."""
REPAIR_KEY = "kbexpand.repair"
"""A setting that each repair changes, upon which readers forget all that they have loaded."""
_BLOCK = 2**16
"""Lance's own for S3. With its smaller one for disks, the manifest of a large table takes two reads."""


class Commit(NamedTuple):
    """A restored backup or a rebuilt folder reuses version numbers, so the time tells two versions apart."""

    version: int
    time: datetime


def commit_of(dataset: lance.LanceDataset) -> Commit:
    return Commit(dataset.version, dataset.get_version()["timestamp"])


def storage_options(kb: AnyPath, uploading: bool = False) -> dict[str, str]:
    """Lance counts the time of an upload as silence, so a long one needs `uploading`."""
    if not isinstance(kb, s3.S3Path):
        return {"local_fsync": "true"}  # Lance does not fsync by default.
    # By default Lance would keep trying for minutes, while a writer waits for its answer. With these
    # it backs off while it is throttled, and does not repeat a call that met only silence.
    options = {"client_max_retries": "4", "client_retry_timeout": f"{int(s3.SILENCE - 1)}", "timeout": "25s"}
    options |= {} if uploading else {"read_timeout": f"{int(s3.SILENCE)}s"}
    endpoint, region = s3.server()
    address = {"aws_endpoint": endpoint, "aws_region": region}
    plain = {"allow_http": "true"} if (endpoint or "").startswith("http:") else {}
    return options | plain | {name: value for name, value in address.items() if value}


def open_table(kb: AnyPath, version: int | None = None, uploading: bool = False) -> lance.LanceDataset:
    """Each call starts with empty caches. Lance keys them by version number, and never shrinks them."""
    _refuse_a_fork()
    version = version or (_hinted_newest(kb) if isinstance(kb, Path) else None)
    options = storage_options(kb, uploading)
    opening = partial(lance.dataset, str(kb / TABLE), version, block_size=_BLOCK, storage_options=options)
    try:
        # Lance lists the versions up to six times, whatever its settings.
        return _within(3 * s3.SILENCE, opening) if isinstance(kb, s3.S3Path) else opening()
    except (OSError, ValueError) as error:
        if isinstance(failure := storage_error(kb, error), Unavailable):
            raise failure from error
        raise Damaged(
            f"the table in {kb} cannot be opened ({str(error).partition(', /')[0][:400]}). "
            "Run `kbexpand repair`, or restore it from a copy."
        ) from None


@cache
def _first_opener() -> int:
    return os.getpid()


def _refuse_a_fork() -> None:
    """Lance's threads and torch's are not copied into a fork, which would wait for them for ever."""
    if _first_opener() != os.getpid():
        raise RuntimeError(
            "this process was forked from one that had opened a knowledge base, so it cannot use one. "
            'Call multiprocessing.set_start_method("spawn") at the start of the program, or use a service.'
        )


def _hinted_newest(kb: Path) -> int | None:
    """On a disk Lance lists every version to find the newest, though each commit leaves a hint of it."""
    versions = kb / TABLE / "_versions"
    with suppress(OSError, ValueError, KeyError, TypeError):
        hint = json.loads((versions / "latest_version_hint.json").read_bytes())["version"]
        own, following = (versions / f"{2**64 - 1 - version:020}.manifest" for version in (hint, hint + 1))
        if own.exists() and not following.exists():  # A writer may have died before it left its hint.
            return hint
    return None


def _within(seconds: float, opening: Callable[[], lance.LanceDataset]) -> lance.LanceDataset:
    def work() -> None:
        try:
            outcome.set_result(opening())
        except BaseException as error:  # A panic in Lance is no Exception.
            outcome.set_exception(error)

    outcome = Future[lance.LanceDataset]()
    threading.Thread(target=work, daemon=True).start()  # An executor's thread would hold up the exit.
    return outcome.result(seconds)


def addresses_in(fragment: lance.LanceFragment) -> np.ndarray:
    """Those of its current rows."""
    return fragment.scanner(columns=[], with_row_address=True).to_table()["_rowaddr"].to_numpy()


def take(dataset: lance.LanceDataset, addresses: Sequence[int], columns: list[str] | None = None) -> pa.Table:
    """Current rows, by Lance's address: the fragment's id in the upper 32 bits, and the offset in it."""
    with storage_errors(dataset.uri):
        return dataset._take_rows(addresses, columns)
