"""Cutting a multistream dump into exports that workers can unpack apart.

Such a dump is bzip2 streams end to end: one of its header, one of each hundred pages, and one of its last
tag. A stream begins with ten known bytes, so the dump's index is not needed.
"""

import bz2
import mmap
import re
from collections.abc import Iterator
from pathlib import Path

SECTION_BYTES = 2_000_000
_STREAM = re.compile(rb"BZh[1-9]1AY&SY")
_LONGEST_HEADER = 1_000_000
_FOOTER = bz2.compress(b"</mediawiki>")


def sections(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield packed exports, each after its place in the dump. A small or a plain file has none."""
    if path.suffix.lower() != ".bz2" or path.stat().st_size <= SECTION_BYTES:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as dump:
        header = _header(dump[:_LONGEST_HEADER])
        start = len(header)
        while header and start < len(dump):
            following = _STREAM.search(dump, start + SECTION_BYTES)
            end = following.start() if following else len(dump)
            footer = _FOOTER if following else b""
            yield start, header + dump[start:end] + footer
            start = end


def _header(beginning: bytes) -> bytes:
    """The first stream, if it holds no page."""
    stream = bz2.BZ2Decompressor()
    try:
        content = stream.decompress(beginning, _LONGEST_HEADER)
    except OSError:  # Reading the file will name the fault.
        return b""
    alone = stream.eof and content.rstrip().endswith(b"</siteinfo>")
    return beginning[: len(beginning) - len(stream.unused_data)] if alone else b""
