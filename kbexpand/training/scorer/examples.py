"""The scorer's examples: for each labelled mention, its candidates' features and which of them are right."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kbexpand.evaluation.answers import Answers, is_labelled
from kbexpand.linking.features.table import FEATURES
from kbexpand.linking.pipeline import prepare_documents
from kbexpand.model.base import Model
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document
from kbexpand.records.options import LinkOptions
from kbexpand.store.arrays import ranges
from kbexpand.store.view import View
from kbexpand.training.scorer.arrays import Arrays


@dataclass(frozen=True, eq=False)
class Examples(Arrays):
    """Mentions that have a candidate. Their candidates stand end to end."""

    features: np.ndarray
    """[candidates, FEATURES]."""
    right: np.ndarray
    """[candidates]."""
    sizes: np.ndarray
    """[mentions]: how many candidates each has."""
    has_answer: np.ndarray
    """[mentions]: whether the knowledge base has its answer, be that a candidate or not."""
    weights: np.ndarray
    """[mentions]."""

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def firsts(self) -> np.ndarray:
        """Where each mention's candidates begin."""
        return np.cumsum(self.sizes) - self.sizes

    @classmethod
    def of(
        cls, model: Model, view: View, documents: Sequence[Document], options: LinkOptions | None = None
    ) -> Self:
        """Take labelled documents through every stage of linking that comes before the decision."""
        parts = []
        for batch in in_batches(documents):
            answers = Answers(view, batch)
            prepared = prepare_documents(model, view, batch, options or LinkOptions())
            for slot in (slot for document in prepared for slot in document.slots):
                if len(slot.candidates) and is_labelled(slot.mention):
                    known = answers.of(slot.mention)
                    right = np.array([address in known for address in slot.candidates.addresses])
                    facts = np.array([len(right)]), np.array([bool(known)]), np.ones(1)
                    parts.append(cls(slot.features.astype(np.float16), right, *facts))
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return all of these examples, in their order."""
        if not parts:
            nothing = np.empty(0, bool)
            return cls(
                np.empty((0, len(FEATURES)), np.float16), nothing, np.empty(0, int), nothing, np.empty(0)
            )
        return super().joined(parts)

    def rows(self, mention: int) -> slice:
        """Return where one mention's candidates are."""
        return slice(self.firsts[mention], self.firsts[mention] + self.sizes[mention])

    def take(self, mentions: np.ndarray) -> "Examples":
        """Return the examples of these mentions."""
        rows = ranges(self.firsts[mentions], self.sizes[mentions])
        facts = self.sizes[mentions], self.has_answer[mentions], self.weights[mentions]
        return Examples(self.features[rows], self.right[rows], *facts)
