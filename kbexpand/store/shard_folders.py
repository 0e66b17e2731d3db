"""Where saved shards are kept: beside the table, and for a table in S3 also in each machine's cache."""

import errno
import hashlib
import json
import shutil
import tarfile
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path

import mmh3

from kbexpand.files.folders import whole_folder
from kbexpand.files.s3 import AnyPath, S3Path, cache_root, copy_file
from kbexpand.records.errors import Unavailable

SHARD_VERSION = 5
"""Part of a saved shard's name, so that a release with other indexes builds its own from the table."""
UNREADABLE = (OSError, RuntimeError, ValueError, KeyError)
"""What loading a damaged shard may raise."""
_MERGED = f"merged.v{SHARD_VERSION}"
_CHECKSUMS = "checksums.json"
_SECONDS_BETWEEN_LISTINGS = 10
_SECONDS_UNUSED_IN_CACHE = 3600
_SECONDS_TRUSTED = 24 * 3600
"""A failing disk can change a file and none of its times, so a check does not hold for ever."""


@contextmanager
def sealed_folder(folder: Path) -> Iterator[Path]:
    """Give the draft of a folder that appears whole, with the checksums of its files."""
    with whole_folder(folder) as draft:
        yield draft
        (draft / _CHECKSUMS).write_text(json.dumps(_checksums(draft)))


def is_intact(folder: Path) -> bool:
    """Return whether its files are those that were sealed. A disk that fails to say raises `Unavailable`."""
    try:
        return json.loads((folder / _CHECKSUMS).read_bytes()) == _checksums(folder)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return False
    except OSError as error:
        raise unreadable(folder, error) from error


def was_found_intact(folder: Path) -> bool:
    """Like `is_intact`, but it reads the files only if they have changed or were not read in the last day.

    An empty file in the cache, named after the files' sizes, times and inodes, notes that they were whole.
    """
    try:
        stats = {path.name: path.stat() for path in _visible(folder)}
    except OSError:
        return is_intact(folder)  # It tells a lost folder from a failing disk.
    identity = sorted((name, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items())
    notes = cache_root() / "intact"
    note = notes / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
    if _is_recent(note):
        return True
    if not is_intact(folder):
        return False
    with suppress(OSError):  # With no cache to write to, every process reads the files.
        notes.mkdir(parents=True, exist_ok=True)
        note.touch()
        for expired in filterfalse(_is_recent, _visible(notes)):
            expired.unlink()
    return True


def _is_recent(note: Path) -> bool:
    try:
        return 0 <= time.time() - note.stat().st_mtime < _SECONDS_TRUSTED
    except OSError:
        return False


def unreadable(folder: Path, error: Exception) -> Unavailable:
    """Return the error for a shard that may be whole, but that the disk does not give."""
    advice = "Check its disk, its permissions and the limit on open files."
    return Unavailable(errno.EIO, f"the shard {folder} cannot be read ({error}). {advice}")


def _visible(folder: Path) -> list[Path]:
    """Unlike `glob`, this does not take a folder that cannot be listed for an empty one."""
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def _checksums(folder: Path) -> dict[str, str]:
    checksums = {}
    for path in sorted(set(_visible(folder)) - {folder / _CHECKSUMS}):
        with path.open("rb") as file:
            checksums[path.name] = hashlib.file_digest(file, mmh3.mmh3_x64_128).digest().hex()  # type: ignore[type-var]
    return checksums


def _unpack(archive: Path, folder: Path) -> None:
    """Only plain files, and only inside `folder`. tarfile's own filter for that needs Python 3.11.4."""
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.name.startswith("/") or ".." in member.name.split("/"):
                raise tarfile.ReadError(member.name)
            if member.isfile():
                path = folder / member.name
                path.parent.mkdir(parents=True, exist_ok=True)
                tar.makefile(member, path)


class ShardFolders:
    """A knowledge base's saved shards. Each is known by the folder on this machine that it is mapped from."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.merged_root = root / _MERGED

    def merged(self, fresh: bool = False) -> frozenset[Path]:
        """Return the merged shards. Drafts are hidden. Unless `fresh`, the list may be some seconds old."""
        try:
            return frozenset(_visible(self.merged_root))
        except FileNotFoundError:
            return frozenset()

    def fetch(self, folder: Path) -> None:
        """Bring a shard to this machine, if there is a whole one."""

    def share(self, folder: Path) -> None:
        """Let other machines have a shard that was saved here."""

    def is_damaged(self, folder: Path) -> bool:
        """Return whether a shard is there, and is not as it was saved."""
        return folder.exists() and not is_intact(folder) and folder.exists()  # A merge may remove it.

    def remove(self, folders: Iterable[Path]) -> None:
        """Remove these shards. Readers that have mapped their files keep them."""
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)

    def older_than(self, seconds: float) -> set[Path]:
        """Return the shards of this age, and the drafts that killed writers left."""
        old = set()
        for folder in {*self.root.glob("*"), *self.merged_root.glob("*")} - {self.merged_root}:
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < time.time() - seconds:
                    old.add(folder)
        return old

    def evict(self, used: Collection[Path]) -> None:
        """Drop this machine's copies of shards that are no longer used."""


class S3ShardFolders(ShardFolders):
    """There a shard is one tar object, so that it appears and goes whole."""

    def __init__(self, root: Path, remote: S3Path) -> None:
        super().__init__(root)
        self._remote = remote
        self._cache = ShardFolders(root)
        self._merged: frozenset[Path] = frozenset()
        self._listed_at = 0.0

    def _object(self, folder: Path) -> S3Path:
        return self._remote / f"{folder.relative_to(self.root)}.tar"

    def merged(self, fresh: bool = False) -> frozenset[Path]:
        """List the merged shards, unless that was done a few seconds ago."""
        if fresh or time.time() > self._listed_at + _SECONDS_BETWEEN_LISTINGS:
            archives = (self._remote / _MERGED).files()
            self._merged = frozenset(self.merged_root / name.removesuffix(".tar") for name in archives)
            self._listed_at = time.time()
        return self._merged

    def fetch(self, folder: Path) -> None:
        """Unpack a shard into this machine's cache, if S3 has a whole one."""
        if not folder.exists():
            with suppress(tarfile.TarError, FileNotFoundError):
                self._download(self._object(folder), folder)

    def _download(self, archive: S3Path, folder: Path) -> None:
        if not archive.is_file():
            raise FileNotFoundError(str(archive))
        with whole_folder(folder) as draft:
            copy = draft / ".tar"
            copy_file(archive, copy)
            _unpack(copy, draft)
            copy.unlink()
            if not is_intact(draft):
                raise tarfile.ReadError(str(archive))

    def share(self, folder: Path) -> None:
        """Upload a shard from the cache."""
        with (
            self._object(folder).open("wb") as file,
            tarfile.TarFile(None, "w", file, copybufsize=2**22) as tar,
        ):
            tar.add(folder, ".")
        self._listed_at = 0

    def is_damaged(self, folder: Path) -> bool:
        """Return whether the object or this machine's copy is damaged."""
        self.root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root.parent) as scratch, suppress(FileNotFoundError):
            try:
                self._download(self._object(folder), Path(scratch, "shard"))
            except tarfile.TarError:
                return True
        return super().is_damaged(folder)

    def remove(self, folders: Iterable[Path]) -> None:
        """Remove both the objects and this machine's copies."""
        for folder in folders:
            self._object(folder).unlink()
            super().remove([folder])

    def older_than(self, seconds: float) -> set[Path]:
        """Return the shards whose objects are of this age."""
        files = self._remote.files().items()
        return {self.root / name.removesuffix(".tar") for name, at in files if at < time.time() - seconds}

    def evict(self, used: Collection[Path]) -> None:
        """Drop from the cache the shards that are old and no longer used."""
        self._cache.remove(self._cache.older_than(_SECONDS_UNUSED_IN_CACHE).difference(used))


def shard_folders_of(kb: AnyPath) -> ShardFolders:
    """Return the saved shards of the knowledge base at this path."""
    if isinstance(kb, S3Path):
        return S3ShardFolders(kb.cache / "shards", kb / "shards")
    return ShardFolders(kb / "shards")
