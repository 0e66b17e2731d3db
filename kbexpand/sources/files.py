"""Users' files: finding them, opening them, and reading JSON Lines records."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import from_json

from kbexpand.errors import InputError
from kbexpand.records import Document, R, load_object, parse

_ADVICE = "Write one JSON object on each line, with no enclosing list."
_BATCH_CHARACTERS, _BATCH_DOCUMENTS = 100_000, 256
_SUFFIXES = tuple(
    kind + packing for kind in (".jsonl", ".ndjson", ".json") for packing in ("", ".gz", ".bz2", ".zst")
)


def open_bytes(path: Path) -> io.BufferedReader:
    """A file's content, unpacked if its name ends in .gz, .bz2 or .zst."""
    if not path.exists() or path.is_dir():
        raise InputError(f"{path}: no such file. Check the path.")
    packed = path.suffix.lower() in (".gz", ".bz2", ".zst")
    codec = pa.Codec.detect(path.name.lower()).name if packed else None
    return io.BufferedReader(pa.input_stream(path.open("rb"), compression=codec))


def record_files(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the JSON Lines files in the folders named."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        found = sorted(filter(_holds_records, path.rglob("*"))) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: this folder has no .jsonl file. Name the files themselves.")
        files += found
    return files


def _holds_records(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and not path.name.startswith(".")


def read_records(kind: type[R], paths: Iterable[Path]) -> Iterator[tuple[str, R]]:
    """Each record of these files and folders, after its place: 'FILE, line N'."""
    for path in record_files(paths):
        for place, line in read_lines(path):
            if text := line.strip():
                yield place, parse(kind, load_object(text, place, _ADVICE), place)


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    with open_bytes(path) as lines:
        try:
            for number, line in enumerate(lines, 1):
                place = f"{path}, line {number}"
                yield place, _decode(line, place)
        except OSError as error:
            raise InputError(f"{path} is cut off or damaged ({error}). Get a whole copy.") from None


def read_text(path: Path) -> str:
    return _decode(path.read_bytes(), str(path))


def read_json(path: Path) -> Any:
    text = "".join(line for _, line in read_lines(path))
    try:
        return from_json(text)
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}). Get a whole copy.") from None


def in_batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Lists that are worth linking together, and that fit in memory."""
    batch, characters = [], 0
    for document in documents:
        batch.append(document)
        characters += len(document.text)
        if characters >= _BATCH_CHARACTERS or len(batch) == _BATCH_DOCUMENTS:
            yield batch
            batch, characters = [], 0
    yield batch


def _decode(line: bytes, place: str) -> str:
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{place}: the text is not UTF-8. Save the file as UTF-8.") from None
