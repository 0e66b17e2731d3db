"""The paper's equations for a row of B‴ and for its score."""

import numpy as np
from torch import Tensor

SHARPNESS = 20.0
"""The inverse temperature at which sentence encoders compare unit vectors."""


def row_logits(mentions: Tensor, rows: Tensor) -> Tensor:
    """`B m`, with no bias, for mentions [..., width] and rows [..., entities, width]: [..., entities]."""
    return (rows @ mentions[..., None])[..., 0] if rows.dim() > 2 else mentions @ rows.T


def mean_rows(estimates: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return rows of B‴, from the two estimates [entities, 2, width] and the second one's share in each."""
    return estimates[:, 0] + shares[:, None] * (estimates[:, 1] - estimates[:, 0])
