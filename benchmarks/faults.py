"""Trials under faults. Figures are printed as JSON Lines, and a broken promise is an AssertionError.

    make tools
    PYTHONPATH=. python benchmarks/faults.py [--only TRIAL...] [--kills N] [--seed N]

They need Linux, a C compiler and unshare, and `hosts` also root, iproute2 and nftables. The encoder
is tiny, so that the store and the service take the time.
"""

import argparse
import importlib
import json
import logging
import os
import tempfile
from pathlib import Path

from speed.workshop import Workshop

TRIALS = ("injected", "growth", "load", "kills", "full_disk", "hosts")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=TRIALS)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.getLogger("kbexpand").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as name:
        os.environ["TMPDIR"] = name  # A killed Ray leaves its files.
        base = Workshop(Path(), Path(name)).tiny_base()
        for trial in options.only:
            folder = Path(name, trial)
            folder.mkdir()
            sizes = (options.kills, options.seed) if trial == "kills" else ()
            for figures in importlib.import_module(f"trials.{trial}").run(folder, base, *sizes):
                print(json.dumps({"trial": trial, **figures}), flush=True)


if __name__ == "__main__":
    main()
