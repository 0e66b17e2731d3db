"""Which of the spans that were found name a place, and of what type.

It reads the encoder's own output, so it stays valid when `train` adapts the span model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import mmh3
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from kbexpand.model.batch import Span
from kbexpand.model.shipped import DEFAULTS
from kbexpand.model.spans.default import signature
from kbexpand.model.tokenizer import Tokens
from kbexpand.model.transformer import Transformer

DEFAULT_TYPES = DEFAULTS / "place-types.safetensors"
"""spans.md beside it says how it was fitted."""
CLASSES = (None, "LOC_NAME", "FAC_NAME", "LINE_NAME")
_WIDTH, _HASHES = 128, 2048
_SURE = 0.5
"""The probability of the types together above which a span gets the likeliest of them."""


class SpanTable(NamedTuple):
    states: Tensor
    """[spans, 4 * width]: the mean of each span's tokens, its last, and those before and after it."""
    endings: Tensor
    """[spans, 3]: hashes of its last character, of its last two, and of the one that follows it."""

    @classmethod
    def of(cls, text: str, tokens: Tokens, states: np.ndarray, spans: Sequence[Span]) -> "SpanTable":
        """`states` is the description encoder's output for each token. There is at least one span."""
        rows, endings, edge = [], [], np.zeros_like(states[0])
        for start, end in spans:
            first, last = tokens.span(start, end)
            around = states[first - 1] if first else edge, states[last] if last < len(states) else edge
            rows.append(np.concatenate([states[first:last].mean(axis=0), states[last - 1], *around]))
            parts = text[end - 1 : end], text[max(start, end - 2) : end], text[end : end + 1]
            endings.append([mmh3.hash(part, seed) % _HASHES for seed, part in enumerate(parts)])
        return cls(torch.from_numpy(np.stack(rows)), torch.tensor(endings))


class PlaceTypes(nn.Module):
    def __init__(self, encoder_width: int) -> None:
        super().__init__()
        self.states = nn.Sequential(nn.Dropout(0.3), nn.Linear(4 * encoder_width, _WIDTH))
        self.endings = nn.Parameter(torch.zeros(_HASHES, _WIDTH))
        self.classes = nn.Sequential(nn.GELU(), nn.Dropout(0.3), nn.Linear(_WIDTH, len(CLASSES)))

    def forward(self, spans: SpanTable) -> Tensor:
        """Logits [spans, CLASSES]."""
        return self.classes(self.states(spans.states) + self.endings[spans.endings].sum(dim=1))

    @torch.no_grad()
    def of(self, spans: SpanTable) -> list[str | None]:
        odds = self(spans).softmax(dim=1)[:, 1:]
        return [CLASSES[n] for n in ((odds.sum(dim=1) > _SURE) * (1 + odds.argmax(dim=1))).tolist()]


def default_place_types(encoder: Transformer) -> PlaceTypes | None:
    """The package has one for the multilingual base only."""
    stored = load_file(DEFAULT_TYPES)
    if not torch.equal(known := stored.pop("signature"), signature(encoder)):
        return None
    with torch.device("meta"):
        types = PlaceTypes(len(known))
    types.load_state_dict(stored, assign=True)
    return types.float().eval()
