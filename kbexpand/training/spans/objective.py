"""The span model's loss. The shipped models, `train` and `train-places` differ only in their examples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from kbexpand.model.spans.coreference import Ranker
from kbexpand.model.spans.network import CLASSES, Scores, SpanModel
from kbexpand.records.mention_types import NOMINALS
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Recipe, Stage
from kbexpand.training.spans.examples import Antecedents, SpanExample, Targets, span_inputs

_EDGES_WEIGHT = 0.5
_IS_NOMINAL = np.isin(CLASSES, NOMINALS)


class SpanObjective(Objective[SpanExample]):
    """It trains a span model. The encoder stays as it is."""

    part: SpanModel
    new_parts: tuple[str, ...] = ()
    """The prefixes of the weights that start from nothing, and so have the stage's `new_weights_rate`."""

    def __init__(self, spans: SpanModel, stage: Stage, recipe: Recipe, examples: int) -> None:
        super().__init__(spans, stage.model_copy(update={"frozen": "nothing"}), recipe, np.ones(examples))

    def labels(self, example: SpanExample) -> int:
        """Return the number of units in the text."""
        return len(example.input.units)

    def forward(self, examples: Sequence[SpanExample]) -> Tensor:
        """Return the summed loss of the spans in these texts."""
        return span_loss(self.part, examples)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return one group for the `new_parts`, and one for the rest."""
        rates = {
            False: self.stage.learning_rate,
            True: self.stage.new_weights_rate or self.stage.learning_rate,
        }
        named = list(self.part.named_parameters())
        groups = [
            {"params": [p for name, p in named if name.startswith(self.new_parts) == is_new], "lr": rate}
            for is_new, rate in rates.items()
        ]
        return [group for group in groups if group["params"]]


def span_loss(model: SpanModel, examples: Sequence[SpanExample]) -> Tensor:
    """Return the sum of the cross entropies of each unit's edges, each scored span and each antecedent."""
    targets = [example.targets for example in examples]
    firsts = np.cumsum([0, *(len(text.unsure) for text in targets)])
    mentions = np.concatenate([text.mentions + first for text, first in zip(targets, firsts, strict=False)])
    scores = model(span_inputs(examples, model.reader), mentions)
    as_number = [firsts[-1] + 1, 1]
    rows = (scores.spans @ as_number).searchsorted(mentions @ as_number)
    unsure = np.concatenate([text.unsure for text in targets])
    unsure_before = np.cumsum(np.append(0, unsure))
    is_counted = np.diff(unsure_before[scores.spans])[:, 0] == 0
    allowed = _allowed(targets, firsts, scores.spans, rows)
    loss = _surprise(_log_probabilities(model, scores), allowed | ~is_counted[:, None])
    loss = loss + _EDGES_WEIGHT * _edge_loss(scores.edges, mentions, unsure)
    if model.coreference:
        vectors = scores.vectors[torch.from_numpy(rows)].split([len(text.mentions) for text in targets])
        for text, of_text in zip(targets, vectors, strict=True):
            loss = loss + _antecedent_loss(model.coreference, of_text, text.antecedents)
    return loss


def _allowed(
    targets: Sequence[Targets], firsts: np.ndarray, spans: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """[spans, 1 + CLASSES]: whether each may be no mention, and then each class. `rows` are the mentions."""
    names_only = np.array([text.names_only for text in targets])
    owners = firsts.searchsorted(spans[:, 0], "right") - 1
    allowed = np.ones((len(spans), 1 + len(CLASSES)), bool)
    allowed[:, 1:] = names_only[owners, None] & _IS_NOMINAL
    allowed[rows, 0] = False
    allowed[rows, 1:] = np.concatenate([text.classes for text in targets])
    return allowed


def _log_probabilities(model: SpanModel, scores: Scores) -> Tensor:
    """[spans, 1 + CLASSES]. To a model without types, every class is as likely."""
    logits = scores.logits[:, None]
    classes = model.types(scores.vectors).float() if model.types else logits.new_zeros(1, len(CLASSES))
    return torch.cat([F.logsigmoid(-logits), F.logsigmoid(logits) + classes.log_softmax(dim=1)], dim=1)


def _edge_loss(logits: Tensor, mentions: np.ndarray, unsure: np.ndarray) -> Tensor:
    edges = np.zeros((len(unsure), 2), bool)
    edges[mentions[:, 0], 0] = True
    edges[mentions[:, 1] - 1, 1] = True
    answers = torch.from_numpy(edges).to(logits)
    weights = torch.from_numpy(~unsure[:, None]).to(logits)
    return F.binary_cross_entropy_with_logits(logits, answers, weights, reduction="sum")


def _antecedent_loss(ranker: Ranker, vectors: Tensor, antecedents: Antecedents) -> Tensor:
    """A row for each mention holds "no antecedent", and then its pairs, which stand together."""
    later = antecedents.pairs[:, 0]
    columns = 1 + np.arange(len(later)) - later.searchsorted(later)
    right = np.zeros((len(antecedents.mentions), columns.max(initial=0) + 1), bool)
    right[later, columns] = antecedents.is_same
    right[:, 0] = ~right.any(axis=1)
    logits = vectors.new_full(right.shape, -torch.inf)
    logits[:, 0] = 0
    mentions = vectors[torch.from_numpy(antecedents.mentions)]
    cells = torch.from_numpy(later), torch.from_numpy(columns)
    logits[cells] = ranker(mentions, antecedents.pairs, antecedents.features)
    return _surprise(logits, right)


def _surprise(logits: Tensor, allowed: np.ndarray) -> Tensor:
    """Minus the log probability of all that each row allows, summed."""
    ruled_out = torch.from_numpy(~allowed).to(logits.device)
    return (logits.logsumexp(dim=1) - logits.masked_fill(ruled_out, -torch.inf).logsumexp(dim=1)).sum()
