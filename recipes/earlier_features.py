"""Fit the linear map by which a user's earlier scorer reads today's features, and put it into the package.

    python -m recipes.earlier_features COLLECTION EARLIER

EARLIER is the folder `examples` of the same collection, as commit 1f16e04 computes it. That is the last
to have every earlier feature. A set whose candidates have changed since is left out.
"""

import argparse
import re
import subprocess
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from kbexpand.linking.features.table import FEATURES
from kbexpand.migrations.scorers import EARLIER_FEATURES
from kbexpand.training.scorer.collection import Collection
from kbexpand.training.scorer.examples import Examples

_NAMES = "1f16e04:kbexpand/model/features.py"


def earlier_names() -> list[str]:
    """Return the names of the earlier examples' columns."""
    source = subprocess.check_output(["git", "show", _NAMES], text=True)
    return " ".join(re.findall(r'": """(.*?)"""', source, re.DOTALL)).split()


def fit(collection: Collection, earlier: Path) -> np.ndarray:
    """Return [FEATURES + 1, earlier features] by least squares. The last row is the bias."""
    squares = np.eye(len(FEATURES) + 1) * 1e-4
    products = 0
    for listed in (listed for listed in collection.sets if listed.share and not listed.raw):
        now = Examples.load(collection.examples(listed))
        before = Examples.load(earlier / collection.examples(listed).name)
        if np.array_equal(now.sizes, before.sizes[: len(now)]):
            inputs = np.column_stack([now.features.astype(float), np.ones(len(now.features))])
            # Right candidates are few, and it is their features that decide.
            weights = listed.share * np.where(now.right, 1 / now.right.sum().clip(min=1), 1 / len(now.right))
            squares += (inputs.T * weights) @ inputs
            products += (inputs.T * weights) @ before.features[: len(inputs)].astype(float)
    return np.linalg.solve(squares, products)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("collection", type=Path)
    parser.add_argument("earlier", type=Path)
    options = parser.parse_args()
    solution = fit(Collection(options.collection), options.earlier).astype(np.float32)
    tensors = {"weight": np.ascontiguousarray(solution[:-1].T), "bias": solution[-1]}
    names = {"present": " ".join(FEATURES), "earlier": " ".join(earlier_names())}
    save_file(tensors, EARLIER_FEATURES, names)
