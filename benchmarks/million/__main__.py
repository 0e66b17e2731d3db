"""Import Wikipedia, GeoNames and all the catalogues into one knowledge base, and measure it.

PYTHONPATH=.:benchmarks python -m million DATA WORK TASK [--split test] [--sizes SIZE ...]

build    make the knowledge base in WORK, which must be new, and report the time, memory and disk
recall   compare the retrievers with exact search, on dev splits; ten million entities need 20 GB more disk
scores   link the labelled sets with and without --source; the catalogues are always dev splits
"""

import argparse
from functools import partial
from pathlib import Path

from million.build import build
from million.recall import SIZES, recall
from million.scores import scores
from results import add_publish_flag

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("task", choices=("build", "recall", "scores"))
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    add_publish_flag(parser)
    options = parser.parse_args()
    tasks = {
        "build": build,
        "recall": partial(recall, sizes=options.sizes),
        "scores": partial(scores, split=options.split),
    }
    table = tasks[options.task](options.data.resolve(), options.work.resolve())
    if options.publish:
        table.publish()
