"""A small network whose output can move only one way with each of its inputs."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

UP = 1
"""More of a feature with this direction can only raise the answer."""
DOWN = -1
"""More of it can only lower the answer."""
FREE = 0
"""It may do either."""


class MonotoneNetwork(nn.Module):
    """Half of each layer's units are convex and half are concave, and all of them rise with their input."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        first, *later = (nn.Linear(a, b) for a, b in pairwise([inputs, *widths, 1]))
        self.layers = nn.ModuleList([first, *later])
        self.linear = nn.Parameter(torch.full([inputs], 0.01))
        with torch.no_grad():
            # Each unit starts out with a few strong inputs, and bends at another value.
            first.weight.copy_(0.3 * torch.rand_like(first.weight) ** 6 * first.weight.sign())
            first.bias.normal_()
            for layer in later:
                layer.weight.copy_(4 * torch.rand_like(layer.weight) ** 3 / layer.in_features)

    def forward(self, inputs: Tensor, is_free: Tensor) -> Tensor:
        """Return [...] for `inputs` [..., inputs]. It rises with each one that `is_free` does not mark."""
        first, *later = cast(Iterable[nn.Linear], self.layers)
        units = F.linear(inputs, _rising(first.weight, is_free), first.bias)
        for layer in later:
            convex, concave = units.chunk(2, dim=-1)
            bent = torch.cat([convex.clamp(min=0), concave.clamp(max=0)], dim=-1)
            units = F.linear(bent, layer.weight.abs(), layer.bias)
        return units.squeeze(-1) + inputs @ _rising(self.linear, is_free)


def _rising(weights: Tensor, is_free: Tensor) -> Tensor:
    return torch.where(is_free, weights, weights.abs())
