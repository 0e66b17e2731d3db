"""Score adapters by themselves, on dev splits. Give a run's checkpoints to draw its curve.

    PYTHONPATH=benchmarks python -m adapters DATA CACHE [MODEL...] [--base BASE] [--sets NAME...]

Of the mentions that have their answer among several candidates, it gives the percentage for which
`B‴ m` alone ranks it first. The first row is the shipped adapter's. CACHE keeps the sets' knowledge bases,
which must be on the models' base.
"""

import argparse
from pathlib import Path
from statistics import fmean

from kbexpand.linking.features.table import COLUMN
from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.storage import load_model
from kbexpand.training.scorer.examples import Examples
from recipes.knowledge_bases import Cache
from recipes.tasks.catalogues import sample
from results import Table

_OF_WIKIPEDIA = {
    "wikipedia": "wiki/dev.jsonl",
    "kore50": "news/kore50.jsonl",
    "oke2015": "news/oke2015.jsonl",
}
_LEFT_OUT = ("esco-skills", "gsc-phenotypes", "mitford-people", "somesci-software")


def ranked_first(cache: Cache, name: str, adapter: EDAdapter | None) -> float:
    """Return one set's percentage."""
    engine = cache.open("wiki" if name in _OF_WIKIPEDIA else name)
    view = engine.store.snapshot()
    model = engine.installed.model(view).copy()
    model.trained_adapter = adapter
    documents = cache.documents(_OF_WIKIPEDIA.get(name, f"catalogues/{name}/dev.jsonl.zst"))
    examples = Examples.of(
        model, view, documents[:40] if name == "wikipedia" else sample(documents).documents
    )
    fits = examples.features[:, COLUMN["fit_share"]]
    mentions = map(examples.rows, range(len(examples)))
    contested = [rows for rows in mentions if examples.right[rows].any() and not examples.right[rows].all()]
    return 100 * fmean(bool(examples.right[rows][fits[rows].argmax()]) for rows in contested)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--base", help="in place of the default base of each set; it needs its own CACHE")
    parser.add_argument("--sets", nargs="+", metavar="NAME", default=[*_OF_WIKIPEDIA, *_LEFT_OUT])
    options = parser.parse_args()
    cache = Cache(options.data, options.cache, options.base)
    table = Table("adapters", options.sets)
    adapters = {"shipped": None} | {path.name: load_model(path).adapter for path in options.models}
    for row, adapter in adapters.items():
        table.add(row, {name: ranked_first(cache, name, adapter) for name in options.sets})


if __name__ == "__main__":
    main()
