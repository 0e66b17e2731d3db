"""Letting equal files on one disk share their bytes.

Each is a whole file in its folder, which outlasts the removal of any other, and of the cache. The cache only
notes where they are.
"""

import filecmp
import hashlib
import uuid
from contextlib import suppress
from pathlib import Path

from kbexpand.files.folders import sync
from kbexpand.files.s3 import cache_root


def share_with_equal_file(path: Path, name: str) -> None:
    """Make a file that never changes a hard link to an equal one that was shared under this name.

    It stays a separate copy if there is none on its disk with the same owner and permissions.
    """
    path = path.resolve()
    notes = cache_root() / "shared" / name
    with suppress(OSError):  # There may be no cache to write to.
        notes.mkdir(parents=True, exist_ok=True)
        for note in notes.iterdir():
            if not note.exists():
                note.unlink(missing_ok=True)
        for note in notes.iterdir():
            if _replace_by_link(path, note.resolve()):
                break
        (notes / hashlib.sha256(bytes(path)).hexdigest()[:20]).symlink_to(path)


def _replace_by_link(path: Path, other: Path) -> bool:
    """The link is compared, and not `other`, which may be replaced at any moment."""
    link = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        link.hardlink_to(other)
        if _access(link) != _access(path) or not filecmp.cmp(link, path, shallow=False):
            return False
        link.replace(path)
    except OSError:  # It is on another disk, or this one has no hard links.
        return False
    finally:
        link.unlink(missing_ok=True)
    sync(path.parent)
    return True


def _access(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode
