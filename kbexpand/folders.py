"""Corpora, models and knowledge bases as folders: each has a versioned manifest and appears whole."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kbexpand.errors import InputError


@dataclass(frozen=True)
class Format:
    noun: str
    manifest: str
    version: int
    made_by: str

    def holds(self, folder: Path) -> bool:
        return (folder / self.manifest).is_file()

    def write(self, folder: Path, **fields: Any) -> None:
        manifest = {"format_version": self.version, **fields}
        (folder / self.manifest).write_text(json.dumps(manifest, indent=2) + "\n")

    def upgrade(self, folder: Path) -> None:
        """Mark a folder as having this version, where the older one is a subset of it."""
        if (manifest := self.read(folder))["format_version"] < self.version:
            draft = folder / f".{self.manifest}.{uuid.uuid4().hex[:8]}.partial"
            draft.write_text(json.dumps(manifest | {"format_version": self.version}, indent=2) + "\n")
            _sync(draft)
            draft.replace(folder / self.manifest)
            _sync(folder)

    def read(self, folder: Path) -> dict[str, Any]:
        if not self.holds(folder):
            fault = f"it has no {self.manifest}" if folder.exists() else "it does not exist"
            raise InputError(
                f"{folder} is not a {self.noun}: {fault}. Check the path, or make one with `{self.made_by}`."
            )
        try:
            manifest: dict[str, Any] = json.loads((folder / self.manifest).read_bytes())
            version = int(manifest["format_version"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{folder / self.manifest} is damaged, or is not kbexpand's. Check the path, or restore it."
            ) from None
        if version > self.version:
            raise InputError(
                f"{folder} is a {self.noun} of format {version}, and this release reads up to "
                f"{self.version}. Upgrade kbexpand."
            )
        return manifest

    def check_target(self, folder: Path) -> None:
        """Refuse to write over anything but an empty folder or an earlier one of this kind."""
        if self.holds(folder):
            self.read(folder)
        elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and is not a {self.noun}. Give a new path or an empty folder.")


@contextmanager
def whole_folder(target: Path, *, replace: bool = False) -> Iterator[Path]:
    """A draft to fill. It is synced and becomes `target` only if the block succeeds.

    Without `replace`, a `target` that another process finished first is kept instead.
    """
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    old = draft.with_suffix(".old")
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in (*draft.rglob("*"), draft):
            _sync(path)
        if replace and target.exists():
            target.rename(old)
        try:
            draft.rename(target)
        except OSError:
            if replace or not target.is_dir():
                raise
        _sync(target.parent)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
