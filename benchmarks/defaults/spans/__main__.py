"""Rebuild the default span model.

    PYTHONPATH=benchmarks python -m defaults.spans DATA WORK

DATA has the sets that kbexpand/model/defaults/spans.md names. Each stage leaves its results in WORK, and the
same command goes on from there after an interruption. A GPU is used if there is one.
"""

import argparse
import os
from multiprocessing import get_context
from pathlib import Path

from safetensors.torch import save_file

from defaults.spans import lessons, teacher
from kbexpand.model.kinds import untrained_model
from kbexpand.model.spans.default import DEFAULT_SPANS, signature


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--draws", type=int, default=1, help="varied copies of each text")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--out", type=Path, default=DEFAULT_SPANS)
    options = parser.parse_args()
    with get_context("spawn").Pool(
        1
    ) as pool:  # The later stages fork, which torch's threads would not survive.
        pool.apply(teacher.label, (options.data, options.work))
    lessons.match(options.data, options.work, options.draws, options.processes)
    lessons.encode(options.work, options.processes)

    from defaults.spans.fit import fit  # Imports look for a GPU, after which no process may fork.

    weights = fit(options.work, options.epochs, options.work / f"fit-{options.epochs}.pt").state_dict()
    for name, base in lessons.BASES.items():
        weights[f"signatures.{name}"] = signature(untrained_model(base).description.transformer)
    save_file({name: weight.half().cpu() for name, weight in weights.items()}, options.out)


if __name__ == "__main__":
    main()
