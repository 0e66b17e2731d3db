"""Cutting a dump into blocks of whole lines. Wikidata writes one JSON array, with an item on each line."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kbexpand.records.core import load_object
from kbexpand.records.errors import InputError
from kbexpand.sources.files import open_bytes

BLOCK_BYTES = 4_000_000
_LONGEST_LINE = 64_000_000
"""Wikidata allows an item a few megabytes."""
_ADVICE = "Give Wikidata's JSON dump, such as latest-all.json.gz, or any file that has one item on each line."


class Block(NamedTuple):
    """Some whole lines of a dump."""

    file: str
    first_line: int
    lines: bytes

    def items(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each item after its place."""
        for number, line in enumerate(self.lines.split(b"\n"), self.first_line):
            text = line.strip(b"[], \t\r")
            if text:
                place = f"{self.file}, line {number}"
                yield place, load_object(text, place, _ADVICE)


def is_dump(start: bytes) -> bool:
    """Return whether a file that begins so is a dump of Wikidata."""
    return bool(re.match(rb'[\[\s]*\{"type": ?"item", ?"id": ?"Q\d+", ?"labels"', start))


def blocks(path: Path) -> Iterator[Block]:
    """Yield the blocks of a dump. One that opens its array must close it, or it is cut off."""
    line = 1
    first = b""
    last = b""
    with open_bytes(path) as file:
        try:
            while lines := file.read(BLOCK_BYTES):
                rest = file.readline(_LONGEST_LINE)
                lines += rest
                if len(rest) == _LONGEST_LINE:
                    raise InputError(f"{path} has a line of over {_LONGEST_LINE // 10**6} MB. {_ADVICE}")
                if not first:
                    lines = lines.removeprefix(BOM_UTF8)
                    first = lines.lstrip()[:1]
                last = lines.rstrip()[-1:] or last
                if first == b"[" and last != b"]" and not file.peek(1):
                    raise InputError(f"{path} is cut off: it does not end with ]. Download it again.")
                yield Block(str(path), line, lines)
                line += lines.count(b"\n")
        except OSError as error:
            raise InputError(f"{path} is cut off or damaged ({error}). Download it again.") from None
