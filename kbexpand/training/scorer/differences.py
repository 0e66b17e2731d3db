"""Teaching the model of differences, from pairs of names that do or do not mean the same."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from kbexpand.linking.features.alignment import WordAlignment
from kbexpand.linking.features.differences import differences
from kbexpand.model.scorer.differences import DifferenceModel
from kbexpand.records.core import Record
from kbexpand.text.lexicon import lexicon_of
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Recipe, Stage

_BLOCK = 512
"""The pairs in one example. They are aligned together."""
_DEV_SHARE = 0.03
_PULL = 0.01
"""The penalty on the square of each weight that a pair uses."""


class NamePair(Record):
    """An English mention and a name, and whether they mean the same entity."""

    mention: str
    name: str
    same: bool


class Block(NamedTuple):
    """Some pairs, as the differing words of both their sides."""

    traits: np.ndarray
    pairs: np.ndarray
    """Each word's pair."""
    same: np.ndarray


class DifferenceObjective(Objective[Block]):
    """Logistic regression of whether two names are the same on the costs of their differing words."""

    part: DifferenceModel

    def __init__(
        self, model: DifferenceModel, stage: Stage, recipe: Recipe, pairs: Sequence[NamePair]
    ) -> None:
        order = np.random.default_rng(recipe.seed).permutation(len(pairs))
        blocks = np.array_split(order, max(2, len(pairs) // _BLOCK))
        self._dev_blocks = max(1, round(_DEV_SHARE * len(blocks)))
        self._block = cache(lambda number: _block([pairs[n] for n in blocks[number]]))
        super().__init__(model, stage, recipe, np.ones(len(blocks) - self._dev_blocks))

    def example(self, index: int, random: np.random.Generator) -> Block:
        """Return a block of pairs of names that is not withheld."""
        return self._block(self._dev_blocks + index)

    def labels(self, example: Block) -> int:
        """Return the number of pairs in the block."""
        return len(example.same)

    def forward(self, examples: Sequence[Block]) -> Tensor:
        """Return the summed loss of telling which pairs name the same thing."""
        return torch.stack([self._loss(block) for block in examples]).sum()

    def _loss(self, block: Block) -> Tensor:
        traits, pairs, same = (torch.from_numpy(array).to(self.part.same.device) for array in block)
        costs = torch.zeros_like(same).index_add(0, pairs, self.part(traits.long()))
        loss = F.binary_cross_entropy_with_logits(self.part.same - costs, same, reduction="sum")
        return (
            loss + self.training * _PULL * self.part.weights[traits.long()].square().sum() / traits.shape[1]
        )

    def dev_loss(self) -> float | None:
        """Return the mean loss of a withheld pair."""
        loss = self.mean_loss(list(map(self._block, range(self._dev_blocks))))
        return loss and loss / len(self._block(0).same)


def _block(pairs: Sequence[NamePair]) -> Block:
    alignment = WordAlignment([pair.mention for pair in pairs], [pair.name for pair in pairs])
    of_mentions, of_names = differences(alignment, lexicon_of("en"))
    return Block(
        traits=np.concatenate([of_mentions.traits, of_names.traits]).astype(np.int32),
        pairs=np.concatenate(
            [alignment.mention.pair[of_mentions.places], alignment.name.pair[of_names.places]]
        ),
        same=np.array([pair.same for pair in pairs], np.float32),
    )
