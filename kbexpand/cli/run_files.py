"""The files of a run of `link --out`: its output, its rejects, and the record that lets it resume."""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel, Field, ValidationError

from kbexpand.cli.rejects import REJECTS
from kbexpand.files.folders import put_in_place, whole_file
from kbexpand.files.outputs import FileKind, size_of
from kbexpand.records.errors import InputError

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
        """Whether the file is as this run left it. An unfinished run may have been killed in a write."""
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
    out: Path
    record: Path
    rejects: Path | None
    """None if a bad document stops the run."""

    @property
    def drafts(self) -> "RunFiles":
        """Where a run that replaces these files writes until it is complete."""
        return RunFiles(_draft(self.out), _draft(self.record), self.rejects and _draft(self.rejects))

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.out, self.rejects, self.record) if path]

    def read(self) -> Run | None:
        return _read_run(self.record)

    def save(self, run: Run) -> None:
        whole_file(self.record, run.model_dump_json(indent=2).encode())

    def remove(self) -> None:
        for path in reversed(self.paths):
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
                REJECTS.check_target(self.rejects)
            put_in_place(drafts.out, self.out)
        if self.rejects and not run.rejected:
            REJECTS.check_target(self.rejects)
            self.rejects.resolve().unlink(missing_ok=True)
        elif self.rejects and drafts.rejects and drafts.rejects.exists():
            put_in_place(drafts.rejects, self.rejects)
        self.save(run.model_copy(update={"replaces": None}))
        drafts.remove()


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
