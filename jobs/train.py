"""Train a model on a Ray cluster. It takes the arguments of `kbexpand train`.

ray job submit --working-dir jobs -- \\
    python train.py /data/corpus --out /data/model --workers 8
"""

import sys

from kbexpand.cli.main import main

sys.exit(main(["train", *sys.argv[1:]]))
