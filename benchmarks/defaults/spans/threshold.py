"""Shift the shipped span model's logits to suit the whole linker, which also keeps doubtful spans that link.

PYTHONPATH=benchmarks python -m defaults.spans.threshold DATA CACHE
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

import torch
from safetensors.torch import load_file, save_file

from gate.raw import raw_text
from kbexpand.model.spans.default import DEFAULT_SPANS
from recipes.knowledge_bases import Cache

_BIAS = "shared.score.3.bias"
_SHIFTS = (0, 0.3, 0.6, 0.9, 1.2, 1.5)
_AS_GOOD = 0.5
"""The least shift within this of the best F1 is taken, since unfamiliar text gets lower probabilities."""


def mean_f1(cache: Cache, bias: torch.Tensor) -> float:
    """Of the spans and the links, on the dev splits."""
    for engine in map(cache.open, ("wiki", "ncbi-disease")):
        engine.installed.model(engine.store.snapshot()).spans.score[-1].bias.data.copy_(bias)
    return 100 * fmean(f1 for _, figures in raw_text(cache, "dev") for f1 in figures.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    options = parser.parse_args()
    cache = Cache(options.data, options.cache)
    weights = {name: weight.clone() for name, weight in load_file(DEFAULT_SPANS).items()}
    f1s = {shift: round(mean_f1(cache, weights[_BIAS] - shift), 2) for shift in _SHIFTS}
    shift = min(shift for shift, f1 in f1s.items() if f1 >= max(f1s.values()) - _AS_GOOD)
    print(json.dumps({"shift": shift, "mean F1 by shift": f1s}))
    save_file(weights | {_BIAS: weights[_BIAS] - shift}, DEFAULT_SPANS)


if __name__ == "__main__":
    main()
