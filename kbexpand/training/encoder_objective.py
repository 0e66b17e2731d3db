"""Training an encoder: mean squared error against the frozen B′."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from kbexpand.model.base import Model
from kbexpand.model.batch import Batch, Passage
from kbexpand.model.encoders import Encoder
from kbexpand.model.passages import description_passages, description_text, hyperlink_passages
from kbexpand.training.frequent import FrequentEntities
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Recipe, Stage

_DEV_ENTITIES = 128

Pair = tuple[Passage, int]
"""What the encoder reads, and the row of B′ that it should give."""


class EncoderObjective(Objective[Pair]):
    """An encoder learns to estimate the rows of B′."""

    part: Encoder

    def __init__(self, model: Model, name: str, recipe: Recipe, frequent: FrequentEntities) -> None:
        """`name` is 'description' or 'hyperlink'."""
        self.hyperlinks = name == "hyperlink"
        usable = np.flatnonzero(frequent.column("sentences")) if self.hyperlinks else np.arange(len(frequent))
        random = np.random.default_rng(recipe.seed)
        shuffled = random.permutation(usable)
        unseen = min(_DEV_ENTITIES, len(usable) // 10)
        stage: Stage = getattr(recipe, name)
        encoder: Encoder = getattr(model, name)
        super().__init__(encoder, stage, recipe, np.ones(len(usable) - unseen))
        self.part.transformer.slots.requires_grad_(self.hyperlinks)
        self.frequent = frequent
        self.targets = model.rows
        self.tokenizer = model.tokenizer
        self.method = model.config.method
        self.seen = shuffled[unseen:]
        self.few_sentences = recipe.hyperlink.few_sentences
        self.dev = [self._pair(row, random) for row in shuffled[:unseen]]

    def example(self, index: int, random: np.random.Generator) -> Pair:
        """Return an entity's description, or some of its sentences, with its row's number."""
        return self._pair(self.seen[index], random)

    def _pair(self, row: int, random: np.random.Generator) -> Pair:
        entity = self.frequent[row]
        if not self.hyperlinks:
            return description_passages([description_text(entity)], self.tokenizer, self.method)[0], row
        most = self.method.sentences
        # Entities of B′ have many sentences, but those that the encoder will meet mostly have one or two.
        count = min(random.geometric(0.5), most) if self.few_sentences else most
        sentences = [entity.sentences[index] for index in random.permutation(len(entity.sentences))[:count]]
        return hyperlink_passages([sentences], self.tokenizer, self.method)[0], row

    def forward(self, examples: Sequence[Pair]) -> Tensor:
        """Return the summed squared error of the estimates."""
        passages, rows = zip(*examples, strict=True)
        device = self.part.head.weight.device
        estimates = self.part(Batch.of(passages).to(device))
        return (estimates.float() - self.targets[list(rows)].to(device)).square().sum()

    def dev_loss(self) -> float | None:
        """Return the loss on the withheld entities."""
        return self.mean_loss(self.dev)
