"""Rebuild the span model and the adapters, in the order in which each needs the others.

    PYTHONPATH=benchmarks python -m defaults DATA CACHE

Each stage keeps its results in CACHE, so the same command goes on after an interruption.
"""

import argparse
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    options = parser.parse_args()
    work, cache = options.cache / "spans", options.cache
    stages = {
        "spans": work,
        "ed": cache,
        "spans.threshold": cache,
        "spans.place_types": work,
    }
    for stage, folder in stages.items():
        subprocess.run([sys.executable, "-m", f"defaults.{stage}", options.data, folder], check=True)
