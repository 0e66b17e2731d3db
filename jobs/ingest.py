"""Make a corpus on a Ray cluster. It takes the arguments of `kbexpand ingest`.

ray job submit --working-dir jobs -- \\
    python ingest.py records --entities /data/entities.jsonl --out /data/corpus
"""

import sys

from kbexpand.cli.main import main

sys.exit(main(["ingest", *sys.argv[1:]]))
