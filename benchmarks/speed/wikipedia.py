"""Pages a second of `ingest wikipedia` and of wikiextractor with links, whole commands on all cores.

    python benchmarks/ingest_wikipedia.py EXPORT.xml.bz2 COPIES PYTHON

Both read a multistream dump of this many copies of the export's pages, each under titles of its own.
PYTHON is of an environment that has wikiextractor.
"""

import bz2
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PAGES_IN_STREAM = 100


def write_dump(export: Path, copies: int, dump: Path) -> int:
    content = bz2.decompress(export.read_bytes()).rstrip().removesuffix(b"</mediawiki>")
    header, *originals = re.split(rb"(?=  <page>)", content)
    pages = [page.replace(b"</title>", b" %d</title>" % n) for n in range(copies) for page in originals]
    streams = (b"".join(pages[n : n + PAGES_IN_STREAM]) for n in range(0, len(pages), PAGES_IN_STREAM))
    dump.write_bytes(b"".join(map(bz2.compress, [header, *streams, b"</mediawiki>\n"])))
    return len(pages)


def main(export: str, copies: str, python: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pages = write_dump(Path(export), int(copies), dump := Path(folder, "dump.xml.bz2"))
        theirs = ["wikiextractor.WikiExtractor", dump, "--links", "--processes", str(os.cpu_count())]
        commands = {
            "kbexpand": [sys.executable, "-m", "kbexpand", "ingest", "wikipedia", dump, "--out", "corpus"],
            "wikiextractor": [python, "-m", *theirs],
        }
        rates = {}
        for name, command in commands.items():
            began = time.monotonic()
            subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
            rates[name] = round(pages / (time.monotonic() - began), 1)
    print(
        json.dumps({"pages": pages, **rates, "ratio": round(rates["kbexpand"] / rates["wikiextractor"], 2)})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
