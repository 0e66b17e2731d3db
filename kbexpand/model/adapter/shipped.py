"""The adapters that the package ships, one for each default base."""

from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file

from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.shipped import DEFAULTS
from kbexpand.model.spans.default import signature
from kbexpand.model.transformer import Transformer


def default_adapter(base: Transformer) -> EDAdapter | None:
    """The one that was fitted on this base."""
    for path in DEFAULTS.glob("adapter-*.safetensors"):
        with safe_open(path, "pt") as file:
            if file.get_tensor("signature").equal(signature(base)):
                return EDAdapter.restored({n: x for n, x in load_file(path).items() if n != "signature"})
    return None


def save_adapter(adapter: EDAdapter, base: Transformer, path: Path) -> None:
    """Write an adapter in half precision, with the signature of its base."""
    weights = {name: weight.half() for name, weight in adapter.state_dict().items()}
    save_file(weights | {"signature": signature(base)}, path)
