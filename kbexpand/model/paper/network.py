"""The entity disambiguation (ED) model."""

from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.batch import Batch, run_means
from kbexpand.model.transformer import Transformer

if TYPE_CHECKING:
    from kbexpand.model.config import ModelConfig


class EDOutput(NamedTuple):
    """What the ED model makes of a batch."""

    mentions: Tensor
    """The paper's `m` for each slot, [slots, width]. Entities are scored as `softmax(B m)`, with no bias."""
    contexts: Tensor
    """Each passage's mean word output at unit length, [passages, width]: its sentence embedding."""
    words: Tensor
    """Each word's output, [words, width]."""


class EDModel(nn.Module):
    """The paper's ED model: a transformer that reads words and slots together."""

    def __init__(self, config: "ModelConfig") -> None:
        super().__init__()
        width = config.shape.width
        self.transformer = Transformer(config.shape, config.method.slot_words, fast=False)
        self.head = nn.Linear(width, width)
        self.head_norm = nn.LayerNorm(width, config.shape.norm_epsilon)

    def forward(self, batch: Batch, rows: Tensor | None = None, masked: Tensor | None = None) -> EDOutput:
        """Return the mentions' vectors, the passages' contexts and the words' states."""
        states = self.transformer(batch, rows, masked)
        words = states[: len(batch.words)]
        slots = states[len(batch.words) :]
        return EDOutput(
            self.from_slots(slots), F.normalize(run_means(words, batch.word_starts), dim=-1), words
        )

    def mentions(self, batch: Batch, rows: Tensor, masked: Tensor) -> Tensor:
        """Only `m`, for which the last layer need not compute the words."""
        return self.from_slots(self.transformer(batch, rows, masked, slots_only=True))

    def from_slots(self, slots: Tensor) -> Tensor:
        """Return `m` from the transformer's outputs for the slots."""
        return self.head_norm(F.gelu(self.head(slots)))  # m = LayerNorm(gelu(W h + b))
