"""The span models that the package ships, one for each default base. spans.md beside them is their card."""

from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from kbexpand.model.shipped import DEFAULTS
from kbexpand.model.spans.network import SpanModel
from kbexpand.model.transformer import Transformer

_OF_ANY_BASE = DEFAULTS / "spans-multilingual.safetensors"


def signature(encoder: Transformer) -> Tensor:
    """Return a sample of its word embeddings. It tells a base by its weights, whatever its name."""
    words = encoder.words.weight.detach()
    return words[len(words) // 100].half().cpu()


def default_span_model(encoder: Transformer) -> SpanModel:
    """Return the one that was fitted on this encoder, or else one that reads none and gives no types."""
    path = _fitted_on(encoder)
    left_out = ("signature",) if path else ("signature", "reader.", "types.")
    stored = load_file(path or _OF_ANY_BASE)
    return SpanModel.restored({name: x for name, x in stored.items() if not name.startswith(left_out)})


def ship_span_model(model: SpanModel, encoder: Transformer) -> None:
    """Put a span model into the package, in place of the one for its encoder."""
    path = _fitted_on(encoder)
    assert path is not None, "Only the default bases have a shipped span model."
    weights = {name: weight.half() for name, weight in model.state_dict().items()}
    save_file(weights | {"signature": signature(encoder)}, path)


def _fitted_on(encoder: Transformer) -> Path | None:
    for path in DEFAULTS.glob("spans-*.safetensors"):
        with safe_open(path, "pt") as file:
            if file.get_tensor("signature").equal(signature(encoder)):
                return path
    return None
