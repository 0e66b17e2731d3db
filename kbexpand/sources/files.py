"""Users' files: finding them, opening them, and reading JSON records."""

import io
import json
import logging
import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

import ijson
import pyarrow as pa

from kbexpand.records.core import DEEPEST, R, load_json, load_object, parse, too_deep
from kbexpand.records.errors import InputError

log = logging.getLogger(__name__)

STDIN = Path("/dev/stdin")
JSON_LINES = (".jsonl", ".ndjson", ".json")
_PACKED = (".gz", ".bz2", ".zst")
_STEPS = {"start_array": 1, "start_map": 1, "end_array": -1, "end_map": -1}
_UNDECODED = re.compile("[\udc80-\udcff]")
"""These stand for bytes that could not be decoded."""


class Undecodable(InputError):
    """A text is not in the encoding that it is read in."""


def is_stream(path: Path) -> bool:
    """Return whether a file can be read only once."""
    return path == STDIN or not path.is_file()


def unpacked_name(path: Path) -> Path:
    """Return a path without the ending of its compression."""
    return path.with_suffix("") if path.suffix.lower() in _PACKED else path


def kind_of(path: Path) -> str:
    """Return the ending that tells a file's kind, such as '.csv' for 'A.CSV.gz'."""
    return unpacked_name(path).suffix.lower()


def open_bytes(path: Path) -> io.BufferedReader:
    """Return a file's content, unpacked if its name ends in .gz, .bz2 or .zst."""
    if not path.exists() or path.is_dir():
        raise InputError(f"{path}: no such file. Check the path.")
    codec = pa.Codec.detect(path.name.lower()).name if path.suffix.lower() in _PACKED else None
    return io.BufferedReader(pa.input_stream(path.open("rb"), compression=codec))


def skip_byte_order_mark(file: io.BufferedReader) -> None:
    """Read past the byte-order mark of UTF-8, if a file begins with one."""
    if file.peek(len(BOM_UTF8)).startswith(BOM_UTF8):
        file.read(len(BOM_UTF8))


def beginning(path: Path) -> bytes:
    """Return enough of a file to tell its form, without a byte-order mark."""
    with open_bytes(path) as file:
        try:
            return file.read(65536).removeprefix(BOM_UTF8)
        except OSError:  # Reading the file will name the fault.
            return b""


def record_files(paths: Iterable[Path], kinds: Collection[str] = JSON_LINES) -> list[Path]:
    """Return the files named and, of each folder named, all those of these kinds."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        files += _in_folder(path, kinds) if path.is_dir() else [path]
    return files


def _in_folder(folder: Path, kinds: Collection[str]) -> list[Path]:
    visible = visible_files(folder)
    found = [path for path in visible if kind_of(path) in kinds]
    if not found:
        wanted = ", ".join(kinds)
        raise InputError(
            f"{folder}: this folder has no file that ends in {wanted}. Name the files themselves."
        )
    warn_of_unread(folder, [path for path in visible if kind_of(path) not in kinds])
    return found


def visible_files(folder: Path) -> list[Path]:
    """Return the files at any depth, in order, without hidden ones and those that office programs leave."""

    def is_hidden(path: Path) -> bool:
        return any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)

    return sorted(path for path in folder.rglob("*") if path.is_file() and not is_hidden(path))


def warn_of_unread(folder: Path, unread: Sequence[Path]) -> None:
    """Log that these files of a folder are left out."""
    if unread:
        wording = "%s: leaving out %d of its files, of kinds that are not read here, such as %s"
        log.warning(wording, folder, len(unread), unread[0].name)


def read_records(kind: type[R], paths: Iterable[Path]) -> Iterator[tuple[str, R]]:
    """Yield each record of these JSON files and folders, after its place, such as 'FILE, line N'."""
    for path in record_files(paths):
        for place, text in json_texts(path, unchecked_lines(path)):
            yield place, parse(kind, load_line(checked(text, place), place), place)


def json_texts(path: Path, lines: Iterator[str], encoding: str | None = None) -> Iterator[tuple[str, str]]:
    """Yield each line of JSON Lines, or each member of a JSON array as if it were one, after its place."""
    filled = ((f"{path}, line {number}", line) for number, line in enumerate(lines, 1) if line.strip())
    first = list(islice(filled, 1))
    # In JSON Lines, a list on the first line is one bad record among the others.
    if first and first[0][1].lstrip().startswith("[") and kind_of(path) not in (".jsonl", ".ndjson"):
        yield from _members(path, (checked(line, place, encoding) for place, line in chain(first, filled)))
    else:
        yield from chain(first, filled)


def _members(path: Path, lines: Iterator[str]) -> Iterator[tuple[str, str]]:
    pieces = (line[at : at + 65536].encode() for line in lines for at in range(0, len(line), 65536))
    number = 0
    try:
        for number, member in enumerate(stream_items(pieces, "item", path), 1):
            yield f"{path}, item {number}", json.dumps(member, ensure_ascii=False, default=float)
    except (ijson.JSONError, UnicodeError) as error:
        fault = f"is cut off, or is not valid JSON, after {number:,} items ({str(error).splitlines()[0]})"
        raise InputError(f"{path} {fault}. Get a whole copy, or correct it.") from None


def stream_items(
    pieces: Iterable[bytes], prefix: str, place: object, use_float: bool = False
) -> Iterator[Any]:
    """Yield the values at this ijson prefix. Raises ijson.JSONError, or InputError if it nests too deeply."""
    return ijson.items(ijson.from_iter(_shallow(pieces, place)), prefix, use_float=use_float)


def _shallow(pieces: Iterable[bytes], place: object) -> Iterator[bytes]:
    """Check each piece first: ijson keeps a path for every level, whose memory grows as a square."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events)
    depth = 0
    for piece in pieces:
        with suppress(ijson.JSONError, UnicodeError):  # The reader reports it, after the items before it.
            parser.send(piece)
        depths = list(accumulate((_STEPS[event] for event, _ in events if event in _STEPS), initial=depth))
        if max(depths) > DEEPEST:
            raise too_deep(place)
        depth = depths[-1]
        events.clear()
        yield piece


def load_line(line: str, place: str) -> dict[str, Any]:
    """Return the object on a line of JSON Lines."""
    return load_object(line.strip(), place, "Write one JSON object on each line, or a .json array of them.")


def unchecked_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yield lines with their ends. `checked` refuses those that are not in the encoding, by default UTF-8."""
    with io.TextIOWrapper(open_bytes(path), encoding or "utf-8", "surrogateescape", newline="") as lines:
        try:
            for line in lines:
                yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise _undecodable(str(path), encoding) from None
        except OSError as error:
            raise InputError(f"{path} is cut off or damaged ({error}). Get a whole copy.") from None


def checked(text: str, place: str, encoding: str | None = None) -> str:
    """Return a text if it was decoded rightly. `encoding` is given where the user can name another."""
    is_utf16 = 4 * text.count("\0") > len(text)
    if is_utf16 or (not text.isascii() and _UNDECODED.search(text)):
        raise _undecodable(place, encoding)
    return text


def _undecodable(place: str, encoding: str | None) -> Undecodable:
    flag = ", or name its encoding with --encoding, such as cp1252, cp932 or utf-16" if encoding else ""
    return Undecodable(f"{place}: the text is not {(encoding or 'utf-8').upper()}. Save it as UTF-8{flag}.")


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line of a UTF-8 file after its place."""
    for number, line in enumerate(unchecked_lines(path), 1):
        place = f"{path}, line {number}"
        yield place, checked(line, place)


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file."""
    return "".join(line for _, line in read_lines(path))


def read_json(path: Path) -> Any:
    """Return the one JSON value in a file."""
    return load_json(read_text(path), str(path), "Get a whole copy.", allow_nan=True)
