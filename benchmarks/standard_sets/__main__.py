"""Score the default model on news, Wikipedia, places, raw text and the small cases.

    PYTHONPATH=benchmarks python -m standard_sets DATA CACHE [--split test] [--only TABLE...]

DATA is laid out as its README describes. CACHE keeps the knowledge bases, which the first run builds.
"""

import argparse
import logging
from pathlib import Path

from recipes.knowledge_bases import Cache
from results import Table, add_publish_flag
from standard_sets.tables import Tables

TABLES = ("news", "wikipedia", "places", "raw_text", "cases")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--base", help="another base or a trained model; other rows need another CACHE")
    add_publish_flag(parser)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("recipes").setLevel(logging.INFO)
    tables = Tables(Cache(options.data, options.cache, options.base), options.split)
    for name in options.only:
        rows = list(getattr(tables, name)())
        table = Table(name, list(dict.fromkeys(column for _, figures in rows for column in figures)))
        for row, figures in rows:
            table.add(row, {column: 100 * float(figure) for column, figure in figures.items()})
        if options.publish:
            table.publish()
