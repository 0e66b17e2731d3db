"""Rebuild the adapters.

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
    subprocess.run([sys.executable, "-m", "defaults.ed", options.data, options.cache], check=True)
