"""The model that has learned which differences between two names matter."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

BUCKETS = 2**17
"""The traits of a word are hashed into this many weights."""


class DifferenceModel(nn.Module):
    """Each differing word has a cost, which is never negative. Equal names therefore score best.

    The log odds that two names mean the same are `same` less the sum of their words' costs.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(BUCKETS))
        self.same = nn.Parameter(torch.tensor(3.0))

    def forward(self, traits: Tensor) -> Tensor:
        """Return the cost of each word, from the buckets [words, traits] of what is true of it."""
        return F.softplus(self.weights[traits].float().sum(dim=1))

    @torch.no_grad()
    def costs(self, traits: np.ndarray) -> np.ndarray:
        """Return what `forward` does, for an array."""
        return self(torch.from_numpy(traits)).numpy()
