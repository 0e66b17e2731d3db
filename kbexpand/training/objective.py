"""What the training loop needs from each thing that it trains."""

import copy
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from kbexpand.model.transformer import Transformer
from kbexpand.training.recipe import Recipe, Stage

Example = TypeVar("Example")


class Objective(nn.Module, Generic[Example]):
    """A private copy of one part of the model, with its examples and its loss."""

    def __init__(self, part: nn.Module, stage: Stage, recipe: Recipe, weights: np.ndarray) -> None:
        """`weights` has an entry for each example: heavier ones tend to come earlier in an epoch."""
        super().__init__()
        self.stage = stage
        self.weights = weights
        self.part = copy.deepcopy(part)
        self._original = [part]  # In a list, so that it is not a submodule.
        for name, parameter in self.part.named_parameters():
            frozen = {"nothing": False, "words": ".words." in name, "base": not _is_new(name)}[stage.frozen]
            parameter.requires_grad_(not frozen)
            parameter.data = parameter.data.clone()  # A loaded model's equal tensors share memory.
        for module in self.part.modules():
            if isinstance(module, Transformer):
                module.fast = True
            elif isinstance(module, nn.Dropout):
                module.p = recipe.dropout if stage.dropout is None else stage.dropout

    def example(self, index: int, random: np.random.Generator) -> Example:
        """Return the example of this number. Whatever varies in it is drawn from `random`."""
        raise NotImplementedError

    def labels(self, example: Example) -> int:
        """How many terms this example adds to the loss."""
        return 1

    def forward(self, examples: Sequence[Example]) -> Tensor:
        """The sum of the loss's terms."""
        raise NotImplementedError

    def dev_loss(self) -> float | None:
        """The loss on examples that are never trained on. Where there is one, the best weights are kept."""
        return None

    @torch.no_grad()
    def mean_loss(self, examples: Sequence[Example]) -> float | None:
        """Return the loss on these examples, with no dropout, or None if there are none."""
        if not examples:
            return None
        self.eval()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # A loss that draws at random then draws the same at each check.
            total = sum(self(examples[start : start + 32]).item() for start in range(0, len(examples), 32))
        self.train()
        return total / len(examples)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimiser's groups: the weights that are trained, by their learning rate."""
        rates = {
            False: self.stage.learning_rate,
            True: self.stage.new_weights_rate or self.stage.learning_rate,
        }
        trained = [(name, p) for name, p in self.part.named_parameters() if p.requires_grad]
        groups = [
            {"params": [p for name, p in trained if _is_new(name) == new], "lr": rate}
            for new, rate in rates.items()
        ]
        return [group for group in groups if group["params"]]

    def publish(self) -> None:
        """Copy the weights back into the model."""
        state = {name: tensor.detach().cpu().clone() for name, tensor in self.part.state_dict().items()}
        self._original[0].load_state_dict(state, assign=True)


def _is_new(name: str) -> bool:
    return name.startswith(("head", "transformer.slots."))
