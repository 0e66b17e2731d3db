"""Training the mention model, on texts in which every mention is labelled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn import functional as F

from kbexpand.evaluation.answers import Answers
from kbexpand.linking.mentions.presence import Scored, mention_table
from kbexpand.linking.pipeline import prepare_documents
from kbexpand.linking.prepared import scored_spans
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.model.scorer.mentions import MENTION_FEATURES, MentionModel
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import View
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Recipe, ScorerRound, Stage
from kbexpand.training.scorer.arrays import Arrays
from kbexpand.training.scorer.objectives import Draw

_SPANS = 512
"""In one draw."""
_HOPELESS = 0.02
"""A span whose first candidate scores less is no example. Most are such, and would drown the others."""
_GIVEN_UP = 0.001
"""The share of the right links that may be lost by not linking the least likely spans."""
_SPAN = list(MENTION_FEATURES).index("span")


@dataclass(frozen=True, eq=False)
class SpanExamples(Arrays):
    """Spans with a candidate. Each array has a row for each."""

    features: np.ndarray
    """[spans, MENTION_FEATURES]."""
    scores: np.ndarray
    """The first candidate's probability, were the span surely a mention."""
    is_match: np.ndarray
    right: np.ndarray
    """Whether linking it to its first candidate is right."""

    @classmethod
    def of(cls, model: Model, view: View, documents: Sequence[Document]) -> Iterator[Self]:
        """Link the documents as raw text, and yield the examples of each."""
        for batch in in_batches(documents):
            answers = Answers(view, batch)
            raw = [Document(text=document.text) for document in batch]
            prepared = prepare_documents(model, view, raw, LinkOptions())
            for document, spans in zip(batch, scored_spans(model, prepared), strict=True):
                if spans:
                    yield cls._of_document(document, list(spans.values()), answers)

    @classmethod
    def _of_document(cls, document: Document, spans: Sequence[Scored], answers: Answers) -> Self:
        right = np.zeros(len(spans), bool)
        for mention in document.mentions or ():
            known = answers.of(mention)
            fits = [
                overlap(scored.span, (mention.start, mention.end))
                * (scored.candidates.addresses[scored.first] in known)
                for scored in spans
            ]
            right[np.argmax(fits)] |= max(fits) > 0
        optional = [(span["start"], span["end"]) for span in (document.model_extra or {}).get("optional", ())]
        is_optional = np.array([any(overlap(scored.span, span) for span in optional) for scored in spans])
        scores = np.array([scored.probabilities[scored.first] for scored in spans])
        is_match = np.array([scored.found.is_match for scored in spans])
        kept = (right | ~is_optional) & (scores > _HOPELESS)
        return cls(mention_table(spans)[kept], scores[kept], is_match[kept], right[kept])

    def weights(self, share: float) -> np.ndarray:
        """Return each one's weight. A set of mostly wrong spans weighs somewhat more than its share."""
        return np.full(len(self.right), share / np.sqrt(len(self.right) * max(1, self.right.sum())))


def overlap(first: Span, second: Span) -> float:
    """Return the share of their characters that two spans have in common."""
    shared = min(first[1], second[1]) - max(first[0], second[0])
    return max(0, shared) / (max(first[1], second[1]) - min(first[0], second[0]))


class MentionObjective(Objective[Draw]):
    """Each network learns by itself, from every fold but its own. A set with no family is in no fold."""

    part: MentionModel

    def __init__(
        self,
        model: MentionModel,
        examples: SpanExamples,
        weights: np.ndarray,
        recipe: Recipe,
        settings: ScorerRound,
    ) -> None:
        """`weights` is [networks, examples]."""
        stage = Stage(
            epochs=settings.steps, share=1, batch=len(weights), learning_rate=settings.learning_rate
        )
        super().__init__(model, stage, recipe, np.ones(stage.batch))
        self._examples = examples
        self._chances = weights / weights.sum(axis=1, keepdims=True)
        self._settings = settings

    def example(self, index: int, random: np.random.Generator) -> Draw:
        """Return some spans, drawn for the member of this number."""
        return Draw(index, random.choice(len(self._examples.right), _SPANS, p=self._chances[index]))

    def forward(self, examples: Sequence[Draw]) -> Tensor:
        """Return the sum of each member's loss on its spans."""
        return torch.stack([self._loss(draw) for draw in examples]).sum()

    def _loss(self, draw: Draw) -> Tensor:
        arrays = self._examples.features, self._examples.scores, self._examples.right
        features, scores, right = (torch.from_numpy(a[draw.mentions]).to(self.part.means) for a in arrays)
        standard = self.part.standardised(features)
        shown = torch.rand_like(standard) > self._settings.dropout
        presence = self.part.members[draw.number](standard * shown).sigmoid()
        return F.binary_cross_entropy((presence * scores).clamp(1e-6, 1 - 1e-6), right)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the usual groups, with the recipe's weight decay."""
        return [group | {"weight_decay": self._settings.weight_decay} for group in super().parameter_groups()]


def fitted_floors(
    model: MentionModel, examples: SpanExamples, weights: np.ndarray, threshold: float
) -> Tensor:
    """Return the floors below which next to none of the right links lie."""
    scores = examples.scores * expit(model.log_odds(examples.features))
    linked = examples.right & (scores >= threshold)
    floors = []
    for is_match in (False, True):
        logits = examples.features[:, _SPAN].clip(max=0)
        logits = np.where(examples.is_match == is_match, logits, 0)
        floors.append(np.quantile(logits[linked], _GIVEN_UP, weights=weights[linked], method="inverted_cdf"))
    return torch.tensor(list(map(float, floors)))
