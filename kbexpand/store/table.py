"""Reaching a knowledge base's Lance table, on a disk or in S3."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import lance
import numpy as np
import pyarrow as pa

from kbexpand.files import s3
from kbexpand.files.s3 import AnyPath, S3Path
from kbexpand.records.errors import Damaged, Unavailable, storage_error, storage_errors

TABLE = "entities.lance"
VERSIONS = f"{TABLE}/_versions"
MODEL_KEY = "kbexpand.model"
"""The table's setting that names the installed model, so that installing one is a commit."""
REPAIR_KEY = "kbexpand.repair"
"""A setting that each repair changes, upon which readers forget all that they have loaded."""
_BLOCK = 2**16
"""Lance's own for S3. With its smaller one for disks, the manifest of a large table takes two reads."""
_CACHE = 2**24
"""Bytes. In S3 a writer goes on from the table that its commit gave, and each commit adds to this cache."""
_LAST_NAME = 2**64 - 1


class Commit(NamedTuple):
    """A version's number, and what tells it from that of a restored backup or a rebuilt folder."""

    version: int
    tag: str


def newest_commit(kb: AnyPath) -> Commit:
    """Return the newest commit. In S3 that takes one call, however many versions there are."""
    if isinstance(kb, Path):
        dataset = open_table(kb)
        return Commit(dataset.version, history_of(dataset))
    is_sorted = not kb.bucket.endswith("--x-s3")  # Amazon's directory buckets list in any order.
    listed = (kb / VERSIONS).listing(most=1 if is_sorted else None)
    manifests = [found for found in listed if found.name.endswith(".manifest")]
    if not manifests:
        raise _cannot_be_opened(kb, "it has no version")
    return max(Commit(version_of(found.name), found.tag) for found in manifests)


def history_of(dataset: lance.LanceDataset) -> str:
    """Return the identity of all the writes up to this version. Each version has another.

    It is the nanosecond of the commit. A copy of the folder keeps that, while a version that only has the
    same number does not. Lance's public method would give it in the local time zone.
    """
    return f"{dataset._ds.current_version()['timestamp']:x}"


def version_of(manifest: str) -> int:
    """Return the version of a manifest's file. Lance counts the names down, so that the newest is first."""
    return _LAST_NAME - int(manifest.removesuffix(".manifest"))


def storage_options(kb: AnyPath, uploading: bool = False) -> dict[str, str]:
    """Return Lance's settings. It counts an upload's time as silence, so a long one needs `uploading`."""
    if not isinstance(kb, S3Path):
        return {"local_fsync": "true"}  # Lance does not fsync by default.
    # By default Lance would keep trying for minutes, while a writer waits for its answer. With these
    # it backs off while it is throttled, and does not repeat a call that met only silence.
    options = {"client_max_retries": "4", "client_retry_timeout": f"{int(s3.SILENCE - 1)}", "timeout": "25s"}
    if not uploading:
        options["read_timeout"] = f"{int(s3.SILENCE)}s"
    endpoint, region = s3.server()
    if region:
        options["aws_region"] = region
    if endpoint:
        options["aws_endpoint"] = endpoint
        options["allow_http"] = str(endpoint.startswith("http:")).lower()
    return options


def open_table(kb: AnyPath, version: int | None = None, uploading: bool = False) -> lance.LanceDataset:
    """Return this version of the table, or the newest. Its caches start empty: Lance keys them by number."""
    _refuse_a_fork()
    if version is None:
        version = _hinted_newest(kb) if isinstance(kb, Path) else newest_commit(kb).version
    options = storage_options(kb, uploading)
    try:
        return lance.dataset(
            str(kb / TABLE),
            version,
            block_size=_BLOCK,
            storage_options=options,
            metadata_cache_size_bytes=_CACHE,
        )
    except (OSError, ValueError) as error:
        failure = storage_error(kb, error)
        if isinstance(failure, Unavailable):
            raise failure from error
        raise _cannot_be_opened(kb, str(error).partition(", /")[0][:400]) from None


def _cannot_be_opened(kb: AnyPath, cause: str) -> Damaged:
    return Damaged(
        f"the table in {kb} cannot be opened ({cause}). Run `kbexpand repair`, or restore it from a copy."
    )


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

    def exists(version: int) -> bool:
        return (kb / VERSIONS / f"{_LAST_NAME - version:020}.manifest").exists()

    with suppress(OSError, ValueError, KeyError, TypeError):
        hint = json.loads((kb / VERSIONS / "latest_version_hint.json").read_bytes())["version"]
        if exists(hint) and not exists(hint + 1):  # A writer may have died before it left its hint.
            return hint
    return None


def addresses_in(fragment: lance.LanceFragment) -> np.ndarray:
    """Return Lance's addresses of a fragment's current rows."""
    return fragment.scanner(columns=[], with_row_address=True).to_table()["_rowaddr"].to_numpy()


def take(dataset: lance.LanceDataset, addresses: Sequence[int], columns: list[str] | None = None) -> pa.Table:
    """Return current rows by Lance's address: the fragment's id in the upper 32 bits, and an offset in it."""
    with storage_errors(dataset.uri):
        return dataset._take_rows(addresses, columns)
