"""The paper's scoring equation. The rows of B‴ themselves come from `store.rows.combine`."""

from torch import Tensor

SHARPNESS = 20.0
"""The inverse temperature at which sentence encoders compare unit vectors."""


def row_logits(mentions: Tensor, rows: Tensor) -> Tensor:
    """`B m`, with no bias, for mentions [..., width] and rows [..., entities, width]: [..., entities]."""
    return (rows @ mentions[..., None])[..., 0] if rows.dim() > 2 else mentions @ rows.T
