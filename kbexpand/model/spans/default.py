"""The span model that the package ships: shared weights, and a reader for each default base."""

import torch
from safetensors.torch import load_file
from torch import Tensor

from kbexpand.model.shipped import DEFAULTS
from kbexpand.model.spans.network import SpanModel
from kbexpand.model.transformer import Transformer

DEFAULT_SPANS = DEFAULTS / "spans.safetensors"
"""spans.md beside it says how it was fitted."""


def signature(encoder: Transformer) -> Tensor:
    """A sample of its word embeddings. It tells a base by its weights, whatever name it was loaded under."""
    words = encoder.words.weight.detach()
    return words[len(words) // 100].half().cpu()


def default_span_model(encoder: Transformer) -> SpanModel:
    """It reads this encoder only if that still has the word embeddings of a base that it was fitted on."""
    stored, own = load_file(DEFAULT_SPANS), signature(encoder)

    def under(prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): x for name, x in stored.items() if name.startswith(prefix)}

    base = next((name for name, known in under("signatures.").items() if torch.equal(known, own)), None)
    reader = {f"reader.{name}": weight for name, weight in under(f"readers.{base}.").items()}
    with torch.device("meta"):
        model = SpanModel(len(own) if base else None)
    model.load_state_dict(under("shared.") | reader, assign=True)
    return model.float().eval()
