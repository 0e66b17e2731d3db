"""Transformers whose weights are packed once in bfloat16, on x86 processors that have its instructions."""

import torch
from torch import Tensor, nn

from kbexpand.model.transformer import Layer, Transformer


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16())


def _multiply(states: Tensor, packed: Tensor, bias: Tensor, then: str) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(states.bfloat16(), packed, bias, then, [], "none")


def try_bfloat16() -> None:
    """Call the private operators of torch that this module needs."""
    _multiply(torch.ones(1, 2), _pack(torch.ones(2, 2)), torch.ones(2).bfloat16(), "gelu")


class PackedLinear(nn.Module):
    """Autocast would round and rearrange the weights again for every batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed = _pack(linear.weight.detach())
        self._bias = linear.bias.detach().bfloat16()

    def forward(self, states: Tensor, then: str = "none") -> Tensor:
        """Return the product in bfloat16. `then` is 'gelu' to apply that in the same kernel."""
        return _multiply(states, self._packed, self._bias, then)


class Bfloat16Layer(Layer):
    """A layer for inference on processors that multiply in bfloat16."""

    def widen(self, states: Tensor) -> Tensor:
        """Return the hidden states of the feed-forward block, from one fused kernel."""
        return self.up(states, then="gelu")

    def attention(self, by_head: Tensor, present: Tensor) -> Tensor:
        """On passages as short as names and descriptions, two plain products beat torch's fused attention."""
        query, key, value = by_head.flatten(1, 2).contiguous()
        padding = torch.where(present, 0, -torch.inf).bfloat16().repeat_interleave(self.heads, dim=0)[:, 0].mT
        scores = torch.baddbmm(padding, key, query.mT, alpha=query.shape[-1] ** -0.5)
        # With the keys outermost, the softmax runs on whole vectors however short the passages are.
        weights = scores.transpose(0, 1).contiguous().softmax(dim=0).permute(1, 2, 0)
        return (weights @ value).unflatten(0, (-1, self.heads))


def in_bfloat16(transformer: Transformer) -> Transformer:
    """A copy. The sums that pass from layer to layer stay in float32."""
    return transformer.with_layers(Bfloat16Layer, lambda _, linear: PackedLinear(linear))
