"""A BERT encoder that reads words and slots together."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.batch import Batch, run_means
from kbexpand.model.precision import half_precision

if TYPE_CHECKING:
    from kbexpand.model.config import Shape


def embedding(rows: int, width: int) -> nn.Embedding:
    """One with no weights yet. Drawing them on the meta device would import torch's compiler: two seconds."""
    return nn.Embedding.from_pretrained(torch.empty(rows, width), freeze=False)


class Layer(nn.Module):
    """One layer of attention and a feed-forward network."""

    def __init__(self, shape: "Shape") -> None:
        super().__init__()
        self.heads = shape.heads
        self.query_key_value = nn.Linear(shape.width, 3 * shape.width)
        self.attention_out = nn.Linear(shape.width, shape.width)
        self.attention_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.up = nn.Linear(shape.width, shape.inner_width)
        self.down = nn.Linear(shape.inner_width, shape.width)
        self.norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.dropout = nn.Dropout(0.0)

    def forward(self, states: Tensor, batch: Batch, first: int) -> Tensor:
        """[tokens, width] -> [tokens - first, width]: earlier tokens are attended to but not computed."""
        read = self.attend(self.query_key_value(states), batch, first)
        states = self.attention_norm(states[first:] + self.dropout(self.attention_out(read)))
        return self.norm(states + self.dropout(self.down(self.widen(states))))

    def widen(self, states: Tensor) -> Tensor:
        """Return the hidden states of the feed-forward block."""
        return F.gelu(self.up(states))

    def attend(self, projected: Tensor, batch: Batch, first: int) -> Tensor:
        """[tokens, 3 * width] -> [tokens - first, width]"""
        passages, longest = batch.grid.shape
        cells = projected.index_select(0, batch.grid.clamp(min=0).flatten())
        by_head = cells.view(passages, longest, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        read = self.attention(by_head, (batch.grid >= 0)[:, None, None, :])
        return read.transpose(1, 2).reshape(passages * longest, -1).index_select(0, batch.cells[first:])

    def attention(self, by_head: Tensor, present: Tensor) -> Tensor:
        """`by_head` holds the queries, keys and values: [3, passages, heads, cells, width / heads]."""
        query, key, value = by_head
        dropout = self.dropout.p if self.training else 0.0
        return F.scaled_dot_product_attention(query, key, value, present, dropout)


class SlotEmbedding(nn.Module):
    """A slot's input: an entity's row or [MASK], a type, and the mean position of its words."""

    def __init__(self, shape: "Shape", with_words: bool) -> None:
        super().__init__()
        self.with_words = with_words
        self.mask = nn.Parameter(torch.zeros(shape.width))
        self.token_type = nn.Parameter(torch.zeros(shape.width))
        self.positions = embedding(shape.positions, shape.width)
        self.norm = nn.LayerNorm(shape.width, shape.norm_epsilon)

    def forward(self, batch: Batch, words: Tensor, rows: Tensor | None, masked: Tensor | None) -> Tensor:
        """Return each slot's input: its entity's row or the mask, at the positions of its words."""
        parts = self.positions(batch.positions[batch.span_words])
        if self.with_words:
            parts = parts + words[batch.span_words]
        entities: Tensor = self.mask
        if rows is not None and masked is not None:
            entities = torch.where(masked[:, None], self.mask, rows.to(self.mask.dtype))
        return self.norm(entities + self.token_type + run_means(parts, batch.span_starts))


class Transformer(nn.Module):
    """A BERT encoder that reads a batch of passages with no padding between them."""

    def __init__(self, shape: "Shape", slot_words: bool, fast: bool) -> None:
        """`fast` allows half precision, in which an output depends a little on the rest of its batch."""
        super().__init__()
        self.fast = fast
        self.words = embedding(shape.vocabulary, shape.width)
        self.positions = embedding(shape.positions, shape.width)
        self.token_type = nn.Parameter(torch.zeros(shape.width))
        self.norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.slots = SlotEmbedding(shape, slot_words)
        self.dropout = nn.Dropout(0.0)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))

    def forward(
        self, batch: Batch, rows: Tensor | None = None, masked: Tensor | None = None, slots_only: bool = False
    ) -> Tensor:
        """The output for each word and then each slot: [tokens, width], or [slots, width].

        A slot reads its entry of `rows` [slots, width] unless `masked` [slots]. By default all are masked.
        """
        states = self._embed(batch, rows, masked)
        words = len(batch.words)
        with half_precision(states.device, self.fast):
            for layer in self.layers:
                states = layer(states, batch, words if slots_only and layer is self.layers[-1] else 0)
        return states

    def layer_outputs(self, batch: Batch) -> list[Tensor]:
        """Each layer's output. The last is that of `forward`."""
        outputs = [self._embed(batch, None, None)]
        with half_precision(outputs[0].device, self.fast):
            for layer in self.layers:
                outputs.append(layer(outputs[-1], batch, 0))
        return outputs[1:]

    def with_layers(self, kind: type[Layer], linear: Callable[[str, nn.Linear], nn.Module]) -> "Transformer":
        """A copy that shares the weights, and in which `linear` replaces each of the layers' products."""
        changed = copy.deepcopy(self, {id(weight): weight for weight in self.parameters()})
        changed.fast = False
        for name, module in self.layers.named_modules():
            if isinstance(module, nn.Linear):
                changed.layers.set_submodule(name, linear(name, module))
        for layer in changed.layers:
            layer.__class__ = kind
        return changed

    def _embed(self, batch: Batch, rows: Tensor | None, masked: Tensor | None) -> Tensor:
        words = self.words(batch.words)
        states = self.norm(words + self.positions(batch.positions) + self.token_type)
        if len(batch.span_starts):
            states = torch.cat([states, self.slots(batch, words, rows, masked)])
        return self.dropout(states)
