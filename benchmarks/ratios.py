"""Ratios of speed. Both sides of each are measured in this run, and printed as JSON Lines.

    pip install --editable '.[dev,benchmarks]'
    PYTHONPATH=. python benchmarks/ratios.py DATA WORK [--only GROUP...]

DATA has wiki/, news/ and catalogues/. WORK keeps the knowledge bases for the next run.
Run nothing else meanwhile.
"""

import argparse
import importlib
import json
import logging
import os
from pathlib import Path

import torch

from speed.workshop import Workshop

GROUPS = ("start", "texts", "encoding", "matching", "service", "scale")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    options = parser.parse_args()
    logging.getLogger("kbexpand").setLevel(logging.ERROR)
    able = torch.cpu.get_capabilities()
    features = [name for name in ("avx2", "avx512_vnni", "avx512_bf16", "amx_bf16") if able.get(name)]
    gpus = [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())]
    print(json.dumps({"cpu": able.get("cpu_name"), "cores": os.cpu_count(), "has": features, "gpus": gpus}))
    workshop = Workshop(options.data.resolve(), options.work.resolve())
    for group in options.only:
        for measure, value, reference in importlib.import_module(f"speed.{group}").measure(workshop):
            figures = {"value": value, "reference": reference, "ratio": value / reference}
            rounded = {name: float(f"{figure:.4g}") for name, figure in figures.items()}
            print(json.dumps({"group": group, "measure": measure} | rounded), flush=True)


if __name__ == "__main__":
    main()
