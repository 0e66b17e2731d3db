"""The adapter and the span model that the package ships for each default base."""

from pathlib import Path
from typing import Literal

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.shipped import DEFAULTS
from kbexpand.model.spans.network import SpanModel
from kbexpand.model.transformer import Transformer

Part = Literal["adapter", "spans"]

_SPANS_OF_ANY_BASE = DEFAULTS / "spans-multilingual.safetensors"


def default_adapter(base: Transformer) -> EDAdapter | None:
    """Return the adapter that was fitted on this base, if one was."""
    path = _fitted_on(base, "adapter")
    return EDAdapter.restored(_weights(path)) if path else None


def default_span_model(base: Transformer) -> SpanModel:
    """Return the span model that was fitted on this base, or else one that reads none and gives no types."""
    path = _fitted_on(base, "spans")
    return SpanModel.restored(_weights(path) if path else _weights(_SPANS_OF_ANY_BASE, "reader.", "types."))


def ship(module: nn.Module, base: Transformer, part: Part) -> None:
    """Put a part into the package, in half precision, in place of the one for its base."""
    path = _fitted_on(base, part)
    assert path is not None, "Only the default bases have shipped parts."
    weights = {name: weight.half() for name, weight in module.state_dict().items()}
    save_file(weights | {"signature": _signature(base)}, path)


def _weights(path: Path, *left_out: str) -> dict[str, Tensor]:
    stored = load_file(path)
    return {name: weight for name, weight in stored.items() if not name.startswith(("signature", *left_out))}


def _fitted_on(base: Transformer, part: Part) -> Path | None:
    for path in DEFAULTS.glob(f"{part}-*.safetensors"):
        with safe_open(path, "pt") as file:
            if file.get_tensor("signature").equal(_signature(base)):
                return path
    return None


def _signature(base: Transformer) -> Tensor:
    """Return a sample of its word embeddings. It tells a base by its weights, whatever its name."""
    words = base.words.weight.detach()
    return words[len(words) // 100].half().cpu()
