"""Corpora, models and knowledge bases as folders: each has a versioned manifest and appears whole."""

import json
import logging
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from kbexpand.files.outputs import (
    check_no_foreign_files,
    check_outside_knowledge_bases,
    foreign_files,
    is_replaceable,
)
from kbexpand.files.s3 import AnyPath, S3Path, copy_tree, remove_tree
from kbexpand.records.errors import InputError

log = logging.getLogger(__name__)

_CONTENT = "content-"
"""S3 cannot rename a folder. So files go into a new one with this prefix, which the manifest then names."""


@dataclass(frozen=True)
class Format:
    """A kind of stored folder, which is known by its manifest."""

    noun: str
    manifest: str
    version: int
    made_by: str
    unfinished: tuple[str, ...] = (_CONTENT,)
    """Prefixes of what a killed writer leaves in S3, where the manifest comes last."""

    def holds(self, folder: AnyPath) -> bool:
        """Return whether a folder has this kind's manifest."""
        return (folder / self.manifest).is_file()

    def write(self, folder: AnyPath, **fields: Any) -> None:
        """Write the manifest, which is of the present format unless `fields` names another."""
        manifest = json.dumps({"format_version": self.version, **fields}, indent=2) + "\n"
        whole_file(folder / self.manifest, manifest.encode())

    def read(self, folder: AnyPath) -> dict[str, Any]:
        """Return the manifest. One that is absent, damaged or of a later release raises InputError."""
        if not self.holds(folder):
            fault = f"it has no {self.manifest}" if folder.exists() else "it does not exist"
            raise InputError(
                f"{folder} is not a {self.noun}: {fault}. Check the path, or make one with `{self.made_by}`."
            )
        try:
            manifest: dict[str, Any] = json.loads((folder / self.manifest).read_bytes())
            version = int(manifest["format_version"])
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError(
                f"{folder / self.manifest} is damaged, or is not kbexpand's. Check the path, or restore it."
            ) from None
        if version > self.version:
            raise InputError(
                f"{folder} is a {self.noun} of format {version}, and this release reads up to "
                f"{self.version}. Upgrade kbexpand."
            )
        return manifest

    def content(self, folder: AnyPath) -> AnyPath:
        """Return where the files of a folder of this kind are."""
        return folder / self.read(folder).get("content", "")

    def check_target(self, folder: AnyPath) -> None:
        """Refuse to write over anything but an empty folder, or one of this kind as it was written."""
        if self.holds(folder):
            self.read(folder)
            check_no_foreign_files(folder, self.manifest)
        elif self._is_taken(folder) and not self.holds(folder):  # Another process may have just made it.
            raise InputError(f"{folder} exists and is not a {self.noun}. Give a new path or an empty folder.")
        if is_replaceable(self.manifest) or not self.holds(folder):  # Other kinds are only added to.
            check_outside_knowledge_bases(folder)

    def _is_taken(self, folder: AnyPath) -> bool:
        if isinstance(folder, S3Path):
            return folder.is_file() or any(not name.startswith(self.unfinished) for name in folder.files())
        return folder.exists() and (not folder.is_dir() or any(folder.iterdir()))

    @contextmanager
    def writing(self, target: AnyPath) -> Iterator[Path]:
        """Give a draft on this machine, which takes the place of `target` only if the block succeeds.

        A target that `check_target` refuses is refused at once. Files that are put there later are kept.
        """
        self.check_target(target)
        if isinstance(target, Path):
            with _folder_draft(target.resolve()) as draft:
                yield draft
                self._swap(draft, target.resolve())
            return
        with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
            yield Path(scratch)
            self._upload(Path(scratch), target)

    def _swap(self, draft: Path, target: Path) -> None:
        _sync_tree(draft)
        # Not hidden: if this process is killed, its user must be able to find what was there.
        earlier = target.with_name(f"{target.name}.earlier-{uuid.uuid4().hex[:8]}")
        try:
            if target.is_dir():
                shutil.copymode(target, draft)
            if target.exists():
                target.rename(earlier)
            draft.rename(target)
        finally:
            if earlier.exists() and not target.exists():
                earlier.rename(target)
        sync(target.parent)
        if earlier.exists():
            self._discard(earlier, target)

    def _discard(self, earlier: Path, target: Path) -> None:
        """Remove the folder that `target` has replaced, but move back what others put there meanwhile."""
        if self.holds(earlier) or (earlier.is_dir() and not any(earlier.iterdir())):
            for name in list(foreign_files(earlier, self.manifest)):
                if not os.path.lexists(target / name):
                    with suppress(OSError):
                        os.renames(earlier / name, target / name)
            if not any(foreign_files(earlier, self.manifest)):
                shutil.rmtree(earlier, ignore_errors=True)
                return
        log.warning("What was put at %s while this command ran is now in %s.", target, earlier)

    def _upload(self, draft: Path, target: S3Path) -> None:
        earlier = self.content(target) if self.holds(target) else target
        name = _CONTENT + uuid.uuid4().hex[:12]
        copy_tree(draft, target / name)
        self.write(target, **self.read(draft) | {"content": name})
        if earlier != target and not any(foreign_files(earlier, self.manifest)):
            remove_tree(earlier)


def whole_file(path: AnyPath, content: bytes) -> None:
    """Write a file, so that a reader finds the old one or the new."""
    if isinstance(path, S3Path):
        path.write_bytes(content)
        return
    with file_draft(path) as file:
        file.write(content)


@contextmanager
def file_draft(path: Path) -> Iterator[BinaryIO]:
    """Give a file to fill. It is synced and becomes `path` only if the block succeeds."""
    draft = _hidden_beside(path.resolve())
    try:
        with create_like(draft, path) as file:
            yield file
        put_in_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def create_like(draft: Path, target: Path) -> BinaryIO:
    """Open a draft for appending. It is no more readable to others than the file that it will replace."""
    file = draft.open("ab")
    if target.exists():
        draft.chmod(target.stat().st_mode & 0o777 | 0o600)
    return file


def put_in_place(draft: Path, target: Path) -> None:
    """Rename a finished file for good. A symbolic link at `target` stays, and leads to the new file."""
    sync(draft)
    draft.replace(target.resolve())
    sync(target.resolve().parent)


@contextmanager
def whole_folder(target: Path) -> Iterator[Path]:
    """Give a draft to fill. It is synced and becomes `target` only if the block succeeds.

    A `target` that another process finished first is kept instead.
    """
    target = target.resolve()
    with _folder_draft(target) as draft:
        yield draft
        _sync_tree(draft)
        try:
            draft.rename(target)
        except OSError:
            if not target.is_dir():
                raise
        sync(target.parent)


@contextmanager
def _folder_draft(target: Path) -> Iterator[Path]:
    draft = _hidden_beside(target)
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def _sync_tree(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        sync(path)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
