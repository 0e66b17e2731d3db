"""What an output may replace: only files that kbexpand wrote, no input, and nothing in a knowledge base.

A command asks before it starts its work, and again before it puts the finished output in place.
"""

import errno
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kbexpand.files.s3 import AnyPath, S3Path
from kbexpand.records.errors import InputError, Unavailable

_WRITTEN = {
    "corpus.json": r"corpus\.json|(entities|documents|replaced)/part-\d+\.parquet",
    "model.json": r"model\.json|model\.safetensors|tokenizer\.json|training\.jsonl",
    "run.json": r"run\.json|[\w-]+\.arrow|(labelled|progress)\.jsonl"
    r"|(base|trained|checkpoints|\..+\.partial)/.+",
}
"""By the name of its manifest, the files that any release has written into a folder that can be replaced."""
_CONTENT = r"(content-[0-9a-f]{12}/)?"
_OF_FILE_MANAGERS = (".DS_Store", "Thumbs.db", "desktop.ini")
"""These appear when someone merely looks at a folder. They are kept, and are no reason to refuse it."""
_STREAMS = {"/dev/stdin": "standard input", "/dev/stdout": "standard output"}


def check_apart(output: AnyPath, inputs: Iterable[AnyPath]) -> None:
    """Refuse an output that is one of the inputs under any name, or lies in one of them."""
    for source in inputs:
        if _is_same_file(output, source):
            fault = "would write over"
        elif source.resolve() in _folders_above(output):
            fault = "would be written into"
        else:
            continue
        raise InputError(
            f"{_name(output)} {fault} {_name(source)}, which this command uses. Give it another place."
        )


def check_outside_knowledge_bases(output: AnyPath) -> None:
    """Refuse an output anywhere in a knowledge base's folder."""
    for folder in _folders_above(output):
        if _is_knowledge_base(folder):
            raise InputError(
                f"{_name(output)} lies inside the knowledge base {folder}. Give it a place outside."
            )


def is_replaceable(manifest: str) -> bool:
    """Whether a folder with this manifest is an output that a later one replaces."""
    return manifest in _WRITTEN


def foreign_files(folder: AnyPath, manifest: str) -> Iterator[str]:
    """Yield the relative path of each file, at any depth, that is no part of a folder with this manifest."""
    if not is_replaceable(manifest):
        return
    written = re.compile(f"{_CONTENT}({_WRITTEN[manifest]})")
    if isinstance(folder, S3Path):
        yield from (name for name in folder.files() if not written.fullmatch(name))
        return
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink() or not (path.is_dir() or written.fullmatch(name)):
            yield name


def check_no_foreign_files(folder: AnyPath, manifest: str) -> None:
    """Refuse to replace a folder that someone has put files into."""
    for name in foreign_files(folder, manifest):
        if Path(name).name not in _OF_FILE_MANAGERS:
            raise InputError(
                f"{folder} would be replaced, but holds {name}, which kbexpand did not write there. "
                "Move that out, or give the output another place."
            )


@dataclass(frozen=True)
class FileKind:
    """A kind of output that is a single file."""

    noun: str
    recognises: Callable[[Path], bool]
    """Whether a file that is not empty is one that kbexpand wrote as this kind."""

    def check_target(self, path: Path) -> None:
        """Refuse to write over anything but an empty file or an earlier one of this kind."""
        check_place_of_file(path)
        if size_of(path) and not self.recognises(path):
            raise InputError(
                f"{path} exists, and is not {self.noun} as kbexpand wrote it. "
                "Move it away, or give the output another name."
            )


def check_place_of_file(path: Path) -> None:
    """Refuse a path at which no ordinary file should be written, whatever is there now."""
    if re.match(r"(s3|gs|https?):/", str(path), re.IGNORECASE):
        raise InputError(f"{path}: this output is a file on this machine. Give a path, and upload it later.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is no ordinary file. Give the name of a file to write.")
    check_outside_knowledge_bases(path)


def json_lines_of(*keys: str) -> Callable[[Path], bool]:
    """Return a test of whether each line of a file is an object with just these keys, in this order.

    The last line may be cut off, as a killed writer leaves it.
    """
    opening = f'{{"{keys[0]}": '.encode()

    def is_written(line: bytes) -> bool:
        try:
            return line.startswith(b"{") and tuple(json.loads(line)) == keys
        except (ValueError, RecursionError):
            return not line.endswith(b"\n")

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            return file.peek().startswith(opening) and all(map(is_written, file))

    return recognises


def size_of(path: Path) -> int:
    """Return a file's size, or 0 if there is none."""
    return path.stat().st_size if path.exists() else 0


def _is_same_file(first: AnyPath, second: AnyPath) -> bool:
    """Hard links count, and so does the file that a standard stream is redirected to."""
    if isinstance(first, Path) and isinstance(second, Path) and first.is_file() and second.is_file():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def _folders_above(path: AnyPath) -> list[AnyPath]:
    if isinstance(path, Path):
        return list(path.resolve().parents)
    names = path.key.split("/")
    return [S3Path("/".join(names[:end])) for end in range(2, len(names))]


def _is_knowledge_base(folder: AnyPath) -> bool:
    """A user's catalogue may be called kb.json too, so that name alone does not tell."""
    try:
        return (folder / "kb.json").is_file() and (folder / "entities.lance").exists()
    except Unavailable as error:
        if error.errno != errno.EACCES:  # A bucket's policy may allow only the output's prefix.
            raise
        return False


def _name(path: AnyPath) -> str:
    stream = _STREAMS.get(str(path))
    return f"{stream} ({path.resolve()})" if stream else str(path)
