"""The plain arrays that shards are made of."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np


def load_array(path: Path) -> np.ndarray:
    """Map a saved array from the disk."""
    return np.asarray(np.load(path, mmap_mode="r"))


def save_joined(path: Path, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Write the arrays end to end, without holding them all in memory, and map the result."""
    header = np.lib.format.header_data_from_array_1_0(arrays[0])
    header["shape"] = (sum(map(len, arrays)), *arrays[0].shape[1:])
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(array.data for array in arrays)
    return load_array(path)


def ranges(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `range(first, first + length)` for each pair, joined."""
    return np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
