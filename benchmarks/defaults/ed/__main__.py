"""Pretrain the adapters of the default bases, and write them into the package.

    PYTHONPATH=benchmarks python -m defaults.ed DATA CACHE [--bases english multilingual]

CACHE has the knowledge bases. Each stage keeps its results there, so an interrupted run goes on.
It prints each point of the curve of dev accuracy against the tokens that were read.
"""

import argparse
import json
import logging
from pathlib import Path

from defaults.ed.dev import Dev
from defaults.ed.encoding import encoded
from defaults.ed.fit import fit
from kbexpand.model.adapter.shipped import save_adapter
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.model.shipped import DEFAULTS
from recipes.knowledge_bases import Cache

BASES = {"english": (ENGLISH_BASE, 1.0, 2.0, 40), "multilingual": (MULTILINGUAL_BASE, 0.15, 2.0, 6)}
"""Each with its share of the material, its epochs, and the dev pages that it is scored on."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--bases", nargs="+", choices=BASES, default=BASES)
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("defaults").setLevel(logging.INFO)
    for name in options.bases:
        (base, share, epochs, pages), folder = BASES[name], options.cache / "adapters" / name
        model = untrained_model(base)
        material = encoded(options.data, folder, model, share)
        dev = Dev(Cache(options.data, options.cache), model, folder, pages)
        adapter, curve = fit(
            model.description.transformer.words.weight, material, epochs, folder, dev.accuracy
        )
        save_adapter(adapter, model.description.transformer, DEFAULTS / f"adapter-{name}.safetensors")
        print(*(json.dumps({"base": name} | point) for point in curve), sep="\n")
