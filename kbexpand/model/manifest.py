"""What can be told of a model's folder without torch: its manifest, and whether its files are whole."""

import hashlib
from pathlib import Path

import numpy as np
import tokenizers
from safetensors import SafetensorError, safe_open

from kbexpand.files.folders import Format
from kbexpand.records.errors import InputError

MODEL = Format("model", "model.json", version=6, made_by="kbexpand train")


def model_faults(folder: Path) -> list[str]:
    """Describe the files and the weights that are not what was saved."""
    advice = "Copy the model there again."
    try:
        weights = MODEL.read(folder)["weights"]
        with safe_open(folder / "model.safetensors", "np") as tensors:
            damaged = {key for key in set(weights.values()) if weight_key(tensors.get_tensor(key)) != key}
        tokenizers.Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
    except InputError as error:
        return [str(error)]
    except (FileNotFoundError, KeyError, SafetensorError, ValueError) as error:
        return [f"the model in {folder} is incomplete or damaged ({error}). {advice}"]
    return [
        f"the weight {name} in {folder} is damaged. {advice}"
        for name, key in weights.items()
        if key in damaged
    ]


def weight_key(weight: np.ndarray) -> str:
    """A weight is filed under this hash of its content."""
    return digest(str(weight.shape).encode(), weight.ravel().data)


def digest(*parts: bytes | memoryview) -> str:
    """Return a short hash of these bytes."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part)
    return hashed.hexdigest()[:20]
