"""The whole `ingest wikipedia` command against wikiextractor with links, on all cores.

Both read a multistream dump of many copies of a real export's pages, each under titles of its own.
"""

import bz2
import os
import re
import subprocess
import sys
from pathlib import Path

from speed.workshop import Ratios, Workshop, command, seconds

_COPIES, _PAGES_IN_STREAM = 60, 100


def write_dump(export: Path, dump: Path) -> int:
    content = bz2.decompress(export.read_bytes()).rstrip().removesuffix(b"</mediawiki>")
    header, *originals = re.split(rb"(?=  <page>)", content)
    pages = [page.replace(b"</title>", b" %d</title>" % n) for n in range(_COPIES) for page in originals]
    streams = (b"".join(pages[n : n + _PAGES_IN_STREAM]) for n in range(0, len(pages), _PAGES_IN_STREAM))
    dump.write_bytes(b"".join(map(bz2.compress, [header, *streams, b"</mediawiki>\n"])))
    return len(pages)


def measure(workshop: Workshop) -> Ratios:
    with workshop.scratch() as folder:
        pages = write_dump(workshop.data / "dumps/enwiki-206-pages.xml.bz2", dump := folder / "dump.xml.bz2")
        ours = seconds(command, "ingest", "wikipedia", dump, "--out", folder / "corpus")
        line = [sys.executable, "-m", "wikiextractor.WikiExtractor", dump, "--links", "--quiet"]
        theirs = seconds(
            lambda: subprocess.run([*line, "--processes", str(os.cpu_count())], cwd=folder, check=True)
        )
    yield "pages a second, and wikiextractor", pages / ours, pages / theirs
