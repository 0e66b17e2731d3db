"""Score the default model on news, Wikipedia, places, raw text and the small cases.

    PYTHONPATH=benchmarks python -m gate DATA CACHE [--split test] [--only TABLE...]

DATA is laid out as its README describes. CACHE keeps the knowledge bases, which the first run builds.
"""

import argparse
import logging
from pathlib import Path

from gate.tables import Tables
from recipes.knowledge_bases import Cache

TABLES = ("news", "wikipedia", "places", "raw_text", "cases")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--base", help="another base or a trained model; other rows need another CACHE")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("recipes").setLevel(logging.INFO)
    tables = Tables(Cache(options.data, options.cache, options.base), options.split)
    for table in options.only:
        for row, figures in getattr(tables, table)():
            print(
                f"{table} | {row} |",
                ", ".join(f"{name} {100 * value:.1f}" for name, value in figures.items()),
                flush=True,
            )
