"""Copy a live knowledge base to another model on a Ray cluster, with the arguments of `kbexpand reencode`.

ray job submit --working-dir jobs -- \\
    python reencode.py --kb /data/kb --model /data/model --out /data/new-kb
"""

import sys

from kbexpand.cli.main import main

sys.exit(main(["reencode", *sys.argv[1:]]))
