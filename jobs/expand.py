"""Encode a corpus into a knowledge base on a Ray cluster. It takes the arguments of `kbexpand expand`.

ray job submit --working-dir jobs -- \\
    python expand.py /data/corpus --kb /data/kb --model /data/model
"""

import sys

from kbexpand.cli.main import main

sys.exit(main(["expand", *sys.argv[1:]]))
