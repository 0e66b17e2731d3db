"""The two encoders that estimate an entity's row."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.batch import Batch, Passage, by_length, run_means
from kbexpand.model.transformer import Transformer

if TYPE_CHECKING:
    from kbexpand.model.config import ModelConfig


class Encoder(nn.Module):
    """`ê = W h + b`, where `h` pools the transformer's outputs.

    With warm rows, `h` and `ê` have unit length, and `b` starts as minus the centre of the embeddings.
    """

    def __init__(self, config: "ModelConfig") -> None:
        super().__init__()
        self.method = config.method
        self.transformer = Transformer(config.shape, config.method.slot_words, fast=True)
        self.head = nn.Linear(config.shape.width, config.shape.width)
        self.dense = nn.Sequential()
        for layer in config.method.modules.dense if config.method.modules else ():
            self.dense.extend([nn.Linear(layer.inputs, layer.outputs), getattr(nn, layer.activation)()])

    def pool(self, batch: Batch) -> Tensor:
        """Return one vector for each passage, which the head turns into a row."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        """One estimated row for each passage: [passages, width]."""
        return self.project(self.pool(batch))

    def project(self, pooled: Tensor) -> Tensor:
        """Return the estimates of rows, from pooled outputs."""
        if self.dense:  # A narrower output is padded with zeros, which change no cosine.
            pooled = self.dense(pooled)
            pooled = F.pad(pooled, (0, self.head.in_features - pooled.shape[-1]))
        if self.method.warm_rows:
            return F.normalize(self.head(F.normalize(pooled, dim=-1)), dim=-1)
        return self.head(pooled)

    @torch.no_grad()
    def estimate(self, passages: Sequence[Passage]) -> Tensor:
        """Rows for any number of passages, in their order, on the CPU."""
        rows = torch.empty(len(passages), self.head.out_features)
        for members, batch in by_length(passages, self.head.weight.device):
            rows[members] = self(batch).float().cpu()
        return rows


class DescriptionEncoder(Encoder):
    """Reads an entity's name and description."""

    def pool(self, batch: Batch) -> Tensor:
        """Return the pooled states of each passage's words."""
        return self.pool_states(self.transformer(batch), batch)

    def pool_states(self, states: Tensor, batch: Batch) -> Tensor:
        """Return one vector for each passage, pooled as the base was trained to be."""
        pooling = self.method.modules.pooling if self.method.modules else self.method.description_pooling
        if pooling == "cls":
            return states[batch.word_starts]
        if pooling == "max":
            everything = torch.arange(len(states), device=states.device)
            return F.embedding_bag(everything, states, batch.word_starts, mode="max")
        return run_means(states, batch.word_starts)


class HyperlinkEncoder(Encoder):
    """Reads sentences that link to an entity, and takes the mean output of the links' masked slots."""

    def pool(self, batch: Batch) -> Tensor:
        """Return the mean state of each passage's slots."""
        return run_means(self.transformer(batch, slots_only=True), batch.slot_starts)
