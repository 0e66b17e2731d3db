"""Training the scorer's networks: from nothing for the shipped default, or onward from that."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from kbexpand.linking.features.cosines import KINDS
from kbexpand.linking.features.fit import FIT_FEATURES
from kbexpand.model.base import Model
from kbexpand.model.features import COLUMN
from kbexpand.model.scorer.network import Scorer, pad
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Recipe, ScorerRound, Stage
from kbexpand.training.scorer.examples import Examples

_MENTIONS = 256
"""In one draw."""
_GROUPS = 4
"""A draw is read in so many groups of like numbers of candidates, which need little padding."""
_COSINE_SHIFT = 0.04
"""About how far other fields and bases move all of a mention's cosines."""
_UNFITTED = 0.2
"""The share of mentions that lose the adapter's features, as on a base for which none is shipped."""
_BLIND = 0.06
"""The share that also lose every cosine of their context, as on a base that cannot read the text."""
_COSINES = [COLUMN[name] for names in KINDS.values() for name in names]
_OF_CONTEXT = [COLUMN[name] for kind, names in KINDS.items() for name in names if kind != "meaning"]
_OF_ADAPTER = [COLUMN[name] for name in FIT_FEATURES]

_ADAPTING_RATE = 5e-4
_MOST_ADAPTING_STEPS = 400
_ADAPTING_DRAWS = 4
"""A step's mentions come in so many smaller draws, which the workers share."""
_PULL = 400.0
"""The penalty on leaving the starting weights. It weighs against the summed loss, so a few examples change
little and many decide. With a tenth of it, the scorer forgets some of what it knew of other fields."""


class Draw(NamedTuple):
    """Some mentions for one step."""

    number: int
    mentions: np.ndarray


class _ScorerObjective(Objective[Draw]):
    part: Scorer

    def __init__(self, model: Model, examples: Examples, stage: Stage, recipe: Recipe) -> None:
        super().__init__(model.scorer, stage, recipe, np.ones(stage.batch))
        self._model = [model]  # In a list, so that it is not a submodule.
        self._examples = examples
        for fitted_apart in filter(None, (self.part.differences, self.part.mentions)):
            fitted_apart.requires_grad_(False)

    def _draw(self, number: int, weights: np.ndarray, size: int, random: np.random.Generator) -> Draw:
        mentions = random.choice(len(weights), size, p=weights / weights.sum())
        return Draw(number, mentions[np.argsort(self._examples.sizes[mentions], kind="stable")])

    def _loss(self, scorer: Scorer, mentions: np.ndarray) -> Tensor:
        """Return the mean of minus the log probability of the right candidates, or else of "none"."""
        device = scorer.none.device
        losses = []
        for group in np.array_split(mentions, _GROUPS):
            rows = list(map(self._examples.rows, group))
            table, present = pad([self._examples.features[of_mention] for of_mention in rows])
            right = pad([self._examples.right[of_mention] for of_mention in rows])[0] > 0
            right = torch.cat([right, ~right.any(dim=1, keepdim=True)], dim=1).to(device)
            logits = scorer(self._disturbed(table).to(device), present.to(device))
            losses.append(-F.log_softmax(logits, dim=1).masked_fill(~right, -1e4).logsumexp(dim=1))
        return torch.cat(losses).mean()

    def _disturbed(self, table: Tensor) -> Tensor:
        return table

    def publish(self) -> None:
        """The model gets a new scorer, since it may share its present one with the model before it."""
        state = {name: weight.detach().cpu() for name, weight in self.part.state_dict().items()}
        self._model[0].scorer = self.part.restored(state, self.part.features)


class ScorerPretraining(_ScorerObjective):
    """Each network learns by itself, from every fold but its own. Their mean is safer than any one."""

    def __init__(
        self, model: Model, examples: Examples, folds: np.ndarray, recipe: Recipe, settings: ScorerRound
    ) -> None:
        members = len(model.scorer.members)
        stage = Stage(epochs=settings.steps, share=1, batch=members, learning_rate=settings.learning_rate)
        super().__init__(model, examples, stage, recipe)
        self._settings = settings
        self._weights = [examples.weights * (folds != fold) for fold in range(members)]
        self.part.weights.requires_grad_(False)
        self.part.none.requires_grad_(False)

    def example(self, index: int, random: np.random.Generator) -> Draw:
        return self._draw(index, self._weights[index], _MENTIONS, random)

    def forward(self, examples: Sequence[Draw]) -> Tensor:
        return torch.stack(
            [self._loss(self.part.member(draw.number), draw.mentions) for draw in examples]
        ).sum()

    def _disturbed(self, table: Tensor) -> Tensor:
        """Shift the cosines and hide some features, so that the scorer leans on no one of them."""
        mentions = len(table)
        cosines = table[..., _COSINES]
        table[..., _COSINES] = (cosines + _COSINE_SHIFT * torch.randn(mentions, 1, 1)) * (cosines != 0)
        shown = torch.rand(mentions, 1, table.shape[2]) > self._settings.dropout
        draws = torch.rand(mentions, 1, 1)
        shown[..., _OF_ADAPTER] &= draws > _UNFITTED
        shown[..., _OF_CONTEXT] &= draws > _BLIND
        return table * shown

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [group | {"weight_decay": self._settings.weight_decay} for group in super().parameter_groups()]


class ScorerAdaptation(_ScorerObjective):
    """The whole scorer learns a user's examples, and is held near the weights that it started with."""

    def __init__(self, model: Model, examples: Examples, recipe: Recipe) -> None:
        steps = min(_MOST_ADAPTING_STEPS, 20 + len(examples) // 20)
        stage = Stage(epochs=steps, share=1, batch=_ADAPTING_DRAWS, learning_rate=_ADAPTING_RATE)
        super().__init__(model, examples, stage, recipe)
        self._start = [weight.detach().clone() for weight in self._trained()]

    def _trained(self) -> list[Tensor]:
        return [weight for weight in self.part.parameters() if weight.requires_grad]

    def example(self, index: int, random: np.random.Generator) -> Draw:
        return self._draw(index, self._examples.weights, _MENTIONS // _ADAPTING_DRAWS, random)

    def forward(self, examples: Sequence[Draw]) -> Tensor:
        pairs = zip(self._trained(), self._start, strict=True)
        distance = torch.stack([(now - start.to(now.device)).square().sum() for now, start in pairs]).sum()
        penalty = _PULL / len(self._examples) * distance
        return torch.stack([self._loss(self.part, draw.mentions) + penalty for draw in examples]).sum()
