"""Training the scorer's networks: from nothing for the shipped default, or onward from that."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kbexpand.linking.features.cosines import COSINES
from kbexpand.linking.features.table import COLUMN, columns_of
from kbexpand.model.base import Model
from kbexpand.model.scorer.network import Groups, Scorer
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Recipe, ScorerRound, Stage
from kbexpand.training.scorer.examples import Examples

_MENTIONS = 256
"""In one draw."""
_RANKING = 0.5
"""The weight of the loss of the ranker alone, beside that of the whole verdict."""
_WRONG_LABELS = 0.003
"""It is added to the probability of each label, so that a wrong one cannot pull without bound."""
_COSINE_SHIFT = 0.04
"""About how far other fields and bases move all of a mention's cosines."""
_UNFITTED = 0.2
"""The share of mentions that lose the adapter's features, as on a base for which none is shipped."""
_BLIND = 0.06
"""The share that also lose every cosine of their context, as on a base that cannot read the text."""
_COSINES = [COLUMN[name] for name in COSINES]
_OF_CONTEXT = [COLUMN[name] for name, kind in COSINES.items() if kind != "meaning"]
_OF_ADAPTER = [COLUMN[name] for name in ("fitted", "fit", "fit_share")]

_ADAPTING_RATE = 1e-3
_MOST_ADAPTING_STEPS = 400
_ADAPTING_DRAWS = 4
"""A step's mentions come in so many smaller draws, which the workers share."""
_PULL = 100.0
"""The penalty on leaving the starting weights. It weighs against the summed loss, so a few examples change
little and many decide."""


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
        self.part.differences.requires_grad_(False)
        self.part.mentions.requires_grad_(False)

    def _loss(self, scorer: Scorer, mentions: np.ndarray) -> Tensor:
        """Return the mean of minus the log probability of the right candidates, or else of "none"."""
        device = scorer.means.device
        drawn = self._examples.take(mentions)
        groups = Groups(torch.from_numpy(drawn.sizes).to(device))
        table = self._disturbed(torch.from_numpy(drawn.features).to(device).float(), groups)
        verdict = scorer(table[:, columns_of(scorer.features)], groups)
        right = torch.from_numpy(drawn.right).to(device).float()
        is_offered = groups.sum(right) > 0
        decided = torch.where(is_offered, groups.sum(verdict.right * right), verdict.none)
        ranked = torch.where(is_offered, groups.sum(verdict.shares * right), 1)
        return -((decided + _WRONG_LABELS).log() + _RANKING * (ranked + _WRONG_LABELS).log()).mean()

    def _disturbed(self, table: Tensor, groups: Groups) -> Tensor:
        return table

    def publish(self) -> None:
        """The model gets a new scorer, since it may share its present one with the model before it."""
        state = {name: weight.detach().cpu() for name, weight in self.part.state_dict().items()}
        self._model[0].scorer = self.part.restored(state, self.part.features)


class ScorerPretraining(_ScorerObjective):
    """Each member learns by itself, from every fold but one. Their mean is safer than any one."""

    def __init__(
        self, model: Model, examples: Examples, folds: np.ndarray, recipe: Recipe, settings: ScorerRound
    ) -> None:
        members = len(model.scorer.members)
        stage = Stage(epochs=settings.steps, share=1, batch=members, learning_rate=settings.learning_rate)
        super().__init__(model, examples, stage, recipe)
        self._settings = settings
        self._cumulative = [np.cumsum(examples.weights * (folds != fold)) for fold in range(members)]

    def example(self, index: int, random: np.random.Generator) -> Draw:
        """Return some mentions, drawn for the member of this number."""
        cumulative = self._cumulative[index]
        return Draw(index, cumulative.searchsorted(random.random(_MENTIONS) * cumulative[-1], "right"))

    def forward(self, examples: Sequence[Draw]) -> Tensor:
        """Return the sum of each member's loss on its mentions."""
        losses = [self._loss(self.part.member(draw.number), draw.mentions) for draw in examples]
        return torch.stack(losses).sum()

    def _disturbed(self, table: Tensor, groups: Groups) -> Tensor:
        """Shift the cosines and hide some features, so that the scorer leans on no one of them."""
        mentions = len(groups.sizes)
        shifts = _COSINE_SHIFT * torch.randn(mentions, 1, device=table.device)
        cosines = table[:, _COSINES]
        table[:, _COSINES] = (cosines + shifts[groups.mention]) * (cosines != 0)
        shown = torch.rand(mentions, table.shape[1], device=table.device) > self._settings.dropout
        draws = torch.rand(mentions, 1, device=table.device)
        shown[:, _OF_ADAPTER] &= draws > _UNFITTED
        shown[:, _OF_CONTEXT] &= draws > _BLIND
        return table * shown[groups.mention]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the usual groups, with the recipe's weight decay."""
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
        """Return some mentions, drawn by their weights."""
        chances = self._examples.weights / self._examples.weights.sum()
        return Draw(index, random.choice(len(chances), _MENTIONS // _ADAPTING_DRAWS, p=chances))

    def forward(self, examples: Sequence[Draw]) -> Tensor:
        """Return the summed loss, with a penalty for the distance from the first weights."""
        pairs = zip(self._trained(), self._start, strict=True)
        distance = torch.stack([(now - start.to(now.device)).square().sum() for now, start in pairs]).sum()
        penalty = _PULL / len(self._examples) * distance
        return torch.stack([self._loss(self.part, draw.mentions) + penalty for draw in examples]).sum()
