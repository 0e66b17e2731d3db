"""The files of a run of `link`: its output, its rejects, and the record that lets it resume."""

import json
import logging
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel, Field, ValidationError

from kbexpand.cli.paths import check_folder_exists
from kbexpand.files.folders import file_draft, put_in_place, whole_file
from kbexpand.files.outputs import FileKind, check_apart, json_lines_of, size_of
from kbexpand.records.errors import InputError
from kbexpand.sources.inputs.documents import Reject

log = logging.getLogger(__name__)

_REJECTS = FileKind("a list of skipped documents", json_lines_of(*Reject._fields))
_PIECE = 2**20


class Run(BaseModel):
    """What OUT.run holds. It is written after each batch is on disk."""

    settings: dict[str, Any]
    kb_versions: list[int] = Field(default_factory=list)
    current_at: int | None = None
    """The version up to which `--only-changed` has brought every document."""
    newest: tuple[str, int] | None = None
    """The history and the number of the newest version that it used. Earlier releases did not record it."""
    documents: int = 0
    rejected: int = 0
    digest: str = ""
    """Of the entries so far, as they were read."""
    out_bytes: int = 0
    out_checksum: int | None = None
    """Earlier releases did not record it."""
    rejects_bytes: int = 0
    complete: bool = False
    replaces: int | None = None
    """While the run is a draft, the checksum of the output that it was allowed to replace."""

    def wrote(self, out: Path) -> bool:
        """Return whether the file is as this run left it, allowing for a kill in the middle of a write."""
        size = size_of(out)
        if size < self.out_bytes or (self.complete and size > self.out_bytes):
            return False
        return self.out_checksum in (None, checksum(out, self.out_bytes))


def _read_run(path: Path) -> Run | None:
    try:
        return Run.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


RECORD = FileKind("the record of a run", lambda path: _read_run(path) is not None)


@dataclass(frozen=True)
class RunFiles:
    """The places of a run's files."""

    out: Path
    record: Path
    rejects: Path | None
    """None if a bad document stops the run."""

    @property
    def drafts(self) -> "RunFiles":
        """Where a run that replaces these files writes until it is complete."""
        return RunFiles(_draft(self.out), _draft(self.record), self.rejects and _draft(self.rejects))

    def read(self) -> Run | None:
        """Return the record of the run, if there is one."""
        return _read_run(self.record)

    def save(self, run: Run) -> None:
        """Replace the record of the run."""
        whole_file(self.record, run.model_dump_json(indent=2).encode())

    def remove(self) -> None:
        """Delete the files, the record first."""
        for path in filter(None, (self.record, self.rejects, self.out)):
            path.unlink(missing_ok=True)

    def take_drafts(self, run: Run) -> None:
        """Put a complete run's drafts in place. After an interruption, a second call does the rest."""
        drafts = self.drafts
        if drafts.out.exists():
            if size_of(self.out) and checksum(self.out) != run.replaces:
                raise InputError(
                    f"{self.out} was changed while its documents were linked again, and stays as it is. "
                    "Move it away, and repeat the command to put the finished links there."
                )
            if self.rejects:
                _REJECTS.check_target(self.rejects)
            put_in_place(drafts.out, self.out)
        if self.rejects and not run.rejected:
            _REJECTS.check_target(self.rejects)
            self.rejects.resolve().unlink(missing_ok=True)
        elif self.rejects and drafts.rejects and drafts.rejects.exists():
            put_in_place(drafts.rejects, self.rejects)
        self.save(run.model_copy(update={"replaces": None}))
        drafts.remove()


def rejects_path(given: Path | None, out: Path | None, inputs: Sequence[Path]) -> Path:
    """Return the file for skipped documents, once it is known to be free for them."""
    default = out.with_suffix(".rejects.jsonl") if out else Path("rejects.jsonl")
    path = given or default
    check_apart(path, [*inputs, *filter(None, [out])])
    _REJECTS.check_target(path)
    if path.parent != default.parent:  # The folder of --out is made if need be.
        check_folder_exists("--rejects", path)
    return path


def reject_lines(rejects: list[Reject]) -> bytes:
    """Return JSON Lines of each one's place, error and input."""
    return "".join(json.dumps(reject._asdict()) + "\n" for reject in rejects).encode()


def warn_of_rejects(count: int, path: Path | None) -> None:
    """Say where the skipped documents are, if there are any."""
    if count:
        log.warning("Skipped %s: see %s", f"{count:,}", path)


@contextmanager
def saving_rejects(path: Path | None) -> Iterator[Callable[[list[Reject]], None]]:
    """Give a function that saves rejects. If the block succeeds, they replace any earlier ones at `path`."""
    if path is None:
        yield lambda rejects: None
        return
    count = 0

    def save(rejects: list[Reject]) -> None:
        nonlocal count
        file.write(reject_lines(rejects))
        count += len(rejects)

    with file_draft(path) as file:
        yield save
        _REJECTS.check_target(path)
    if not count:
        path.resolve().unlink()
    warn_of_rejects(count, path)


def checksum(path: Path, size: int | None = None) -> int:
    """Return the CRC-32 of a file, or of its first bytes. A run can extend that with each batch."""
    left = size_of(path) if size is None else size
    value = 0
    if left:
        with path.open("rb") as file:
            for start in range(0, left, _PIECE):
                value = zlib.crc32(file.read(min(_PIECE, left - start)), value)
    return value


def append(file: BinaryIO, content: bytes) -> int:
    """Add to a file for good, and return its size."""
    file.write(content)
    file.flush()
    os.fsync(file.fileno())
    return os.fstat(file.fileno()).st_size


def _draft(path: Path) -> Path:
    return path.resolve().with_name(f".{path.resolve().name}.partial")
