"""Linking into a file, so that a run can resume; and the file of the documents that were skipped."""

import hashlib
import logging
import os
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from kbexpand.cli import formats
from kbexpand.cli.feeding import Entry, Feed, Step
from kbexpand.cli.printing import show
from kbexpand.errors import InputError
from kbexpand.folders import whole_file
from kbexpand.records import Document
from kbexpand.store.store import Store

log = logging.getLogger(__name__)

_AFRESH = "Give --overwrite to start afresh, or another --out."


class Run(BaseModel):
    """What OUT.run holds. It is written after each batch is on disk."""

    settings: dict[str, Any]
    kb_versions: list[int] = Field(default_factory=list)
    documents: int = 0
    rejected: int = 0
    digest: str = ""
    """Of the entries so far, as they were read."""
    out_bytes: int = 0
    rejects_bytes: int = 0
    complete: bool = False


class Rejects:
    """JSON Lines of each one's place, error and input. The file exists only if there is one."""

    def __init__(self, options: Namespace, feed: Feed) -> None:
        default = options.out.with_suffix(".rejects.jsonl") if options.out else Path("rejects.jsonl")
        self.path, self._skips = options.rejects or default, feed.skip
        self.count = self.size = 0
        if self._skips:
            _check_apart(self.path, [*options.documents, *filter(None, [options.out])])

    def __enter__(self) -> Self:
        if self.size:
            os.truncate(self.path, self.size)
        elif self._skips:
            self.path.unlink(missing_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        if self.count:
            log.warning("Skipped %s: see %s", f"{self.count:,}", self.path)

    def passing(self, step: Step) -> list[Document]:
        if step.rejects:
            with self.path.open("ab") as file:
                self.size = _append(file, formats.rejects_as_lines(step.rejects))
            self.count += len(step.rejects)
        return step.documents


def link_to_file(options: Namespace, feed: Feed) -> None:
    out: Path = options.out
    form = options.format or {".csv": "csv", ".geojson": "geojson"}.get(out.suffix.lower(), "jsonl")
    if form not in formats.WRITERS:
        raise InputError(f"--out writes jsonl or csv, which can resume. For {form}, write `> {out}` instead.")
    _check_apart(out, options.documents)
    rejects, record = Rejects(options, feed), out.with_name(f"{out.name}.run")
    settings = {"kb": str(options.kb.resolve()), "format": form, **feed.wanted.model_dump(mode="json")}
    version, _ = Store(options.kb).last.version, feed.total  # Their faults come before any file is touched.
    out.parent.mkdir(parents=True, exist_ok=True)
    with _alone(out.with_name(f".{out.name}.lock")):
        run, entries = _resume(options, feed, Run(settings=settings), record, version, rejects.path)
        rejects.count, rejects.size, run.complete = run.rejected, run.rejects_bytes, False
        whole_file(record, run.model_dump_json(indent=2).encode())
        digests = deque[str]()
        with rejects, out.open("ab") as file:
            file.truncate(run.out_bytes)
            if form == "csv" and not run.out_bytes:  # Without the mark, Excel takes UTF-8 for something else.
                file.write("\ufeff".encode() + formats.csv_header(feed.wanted, "kb_version"))
            for step in feed.linked(_noting(entries, run.digest, digests), run.documents + run.rejected):
                lines = formats.WRITERS[form](rejects.passing(step), feed.wanted, kb_version=step.kb_version)
                run.out_bytes, run.documents = _append(file, lines), run.documents + len(step.documents)
                run.rejects_bytes, run.rejected = rejects.size, rejects.count
                for _ in range(len(step.documents) + len(step.rejects)):
                    run.digest = digests.popleft()
                if step.documents or not run.kb_versions:
                    run.kb_versions = sorted({*run.kb_versions, step.kb_version})
                whole_file(record, run.model_dump_json(indent=2).encode())
        whole_file(record, run.model_copy(update={"complete": True}).model_dump_json(indent=2).encode())
    versions = ", ".join(map(str, run.kb_versions))
    show({"documents": run.documents, "rejected": run.rejected, "kb_version": versions})


def _resume(
    options: Namespace, feed: Feed, fresh: Run, record: Path, version: int, rejects: Path
) -> tuple[Run, Iterator[Entry]]:
    """The run to go on with, and the entries that it has left. A complete one is kept if nothing changed."""
    out, run = options.out, None
    with suppress(FileNotFoundError, ValidationError):
        run = Run.model_validate_json(record.read_bytes())
    if options.overwrite or not _size(out):
        return fresh, feed.entries()
    if run is None:
        raise InputError(f"{out} exists, and no run of `link --out` is recorded in {record.name}. {_AFRESH}")
    if not (done := run.documents + run.rejected):
        return fresh, feed.entries()
    if run.complete and (run.kb_versions != [version] or not feed.repeatable):
        return fresh, feed.entries()
    digests, entries = deque[str](maxlen=1), feed.entries()
    deque(_noting(islice(entries, done), "", digests), maxlen=0)
    changes = {
        "the knowledge base or the flags are not the same": run.settings != fresh.settings,
        "its files were cut since": _size(out) < run.out_bytes or _size(rejects) < run.rejects_bytes,
        "the documents that it read have changed": list(digests) != [run.digest],
    }
    if change := next((change for change, holds in changes.items() if holds), None):
        if not run.complete:
            raise InputError(f"the run in {out} cannot resume: {change}. {_AFRESH}")
        return fresh, feed.entries()
    log.info("Resuming after %s documents", f"{done:,}")
    if run.kb_versions[-1] != version:
        log.warning("The knowledge base has gone from version %d to %d.", run.kb_versions[-1], version)
    return run, entries


def _noting(entries: Iterator[Entry], digest: str, digests: deque[str]) -> Iterator[Entry]:
    """Append to `digests`, as each entry passes, that of all so far."""
    for entry in entries:
        content = entry.model_dump_json() if isinstance(entry, Document) else ascii(entry.input)
        digests.append(digest := hashlib.sha256((digest + content).encode()).hexdigest())
        yield entry


def _alone(path: Path) -> ExitStack:
    stack = ExitStack()
    try:
        stack.enter_context(FileLock(path, blocking=False))
    except Timeout:
        raise InputError("another run is writing this --out. Wait for it, or give another.") from None
    stack.callback(path.unlink, missing_ok=True)
    return stack


def _check_apart(written: Path, others: list[Path]) -> None:
    if written.exists() and not written.is_file():
        raise InputError(f"{written} is no ordinary file. Give the name of a file to write.")
    for other in (other for other in others if written.resolve().is_relative_to(other.resolve())):
        raise InputError(
            f"{written} would be written into {other}, which this command uses. Name another file."
        )


def _append(file: BinaryIO, content: bytes) -> int:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())
    return os.fstat(file.fileno()).st_size


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
