"""The span models that users trained before format 6, which read no dictionary."""

from collections.abc import Mapping

from torch import Tensor
from torch.nn import functional as F

_ADDED_ROWS = {"units.weight": 10, "matches.weight": 12}
"""The values of the features that format 6 added to each table."""


def upgrade_span_models(state: dict[str, Tensor]) -> None:
    """Change the weights of a model's span model and place heads to those of format 6."""
    state.update(with_new_inputs(state, "own_spans."))
    for name in [name for name in state if name.startswith("places.")]:
        state[f"earlier_{name}"] = state.pop(name)


def with_new_inputs(state: Mapping[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
    """Return the weights with zeros for the new features, so that the model finds what it found."""
    padded = {
        prefix + name: F.pad(state[prefix + name], (0, 0, 0, rows))
        for name, rows in _ADDED_ROWS.items()
        if prefix + name in state
    }
    return {**state, **padded}
