"""Pretraining the ED model: predict the entities of masked links."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.batch import Batch, Passage
from kbexpand.model.matrix import SHARPNESS, row_logits
from kbexpand.model.paper.model import PaperModel
from kbexpand.model.precision import half_precision
from kbexpand.training.frequent import FrequentEntities
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import EDStage, Recipe

_SMOOTHING = 0.3
"""Links credited to every rival of a name, so that a prior is never zero."""
_RICH = 6
"""Beyond this many links, a window is more likely a list than prose, and gains no weight."""


class MaskedWindow(NamedTuple):
    """A passage in which some slots are masked and asked about."""

    passage: Passage
    rows: np.ndarray
    """Each slot's row of B′, or -1. An entity outside B′ stays masked and adds no loss."""
    asked: np.ndarray
    keys: list[str]


class EDObjective(Objective[MaskedWindow]):
    """The paper's masked entity prediction, by which the ED model and B′ learn."""

    popularity: Tensor

    def __init__(
        self, model: PaperModel, stage: EDStage, recipe: Recipe, windows: pa.Table, frequent: FrequentEntities
    ) -> None:
        self.settings = recipe.pretraining
        self.windows = windows
        self.rivals = frequent.rivals() if self.settings.rivals_weight else {}
        weights = window_weights(windows, len(frequent), self.rivals, self.settings.density_power)
        super().__init__(model.ed, stage, recipe, weights)
        self._model = [model]
        self._rows_rate = stage.rows_rate
        self.unit_rows = recipe.method.warm_rows
        self.rows = nn.Parameter(model.rows.clone(), requires_grad=stage.rows_rate > 0)
        links = torch.from_numpy(frequent.column("links")).float()
        self.register_buffer("popularity", links.log1p() * self.settings.popularity_offset)

    def example(self, index: int, random: np.random.Generator) -> MaskedWindow:
        """Return a window in which at least one link into B′ is masked."""
        window = self.windows.slice(index, 1).to_pylist()[0]
        rows = np.array(window["rows"])
        rows[rows >= len(self.rows)] = -1
        draws = np.where(rows >= 0, random.random(len(rows)), 2.0)
        asked = (rows >= 0) & (draws <= max(self.settings.mask_rate, draws.min()))
        return MaskedWindow(Passage(window["words"], window["spans"]), rows, asked, window["keys"])

    def labels(self, example: MaskedWindow) -> int:
        """Return the number of slots that are asked about."""
        return int(example.asked.sum())

    def forward(self, examples: Sequence[MaskedWindow]) -> Tensor:
        """Return the summed cross-entropy over B′, plus the recipe's terms for rivals and context."""
        device = self.rows.device
        matrix = self._matrix()
        rows = torch.from_numpy(np.concatenate([example.rows for example in examples])).to(device)
        asked = torch.from_numpy(np.concatenate([example.asked for example in examples])).to(device)
        batch = Batch.of([example.passage for example in examples]).to(device)
        reading = self.part(batch, matrix[rows.clamp(min=0)], asked | (rows < 0))

        answers = rows[asked]
        logits = _over_all_rows(reading.mentions[asked], matrix)
        offset = logits + self.popularity if self.settings.popularity_offset else logits
        loss = F.cross_entropy(offset, answers, reduction="sum")
        if self.rivals:
            keys = [key for e in examples for key, on in zip(e.keys, e.asked, strict=True) if on]
            loss = loss + self.settings.rivals_weight * self._rivals_loss(logits, answers, keys)
        if self.settings.context_weight:
            owners = np.repeat(np.arange(len(examples)), [self.labels(example) for example in examples])
            topics = (_over_all_rows(SHARPNESS * reading.contexts, matrix) + self.popularity).log_softmax(-1)
            loss = loss - self.settings.context_weight * topics[torch.from_numpy(owners), answers].sum()
        return loss

    def _rivals_loss(self, logits: Tensor, answers: Tensor, keys: list[str]) -> Tensor:
        prior = np.full(logits.shape, -np.inf, np.float32)
        for offsets, answer, key in zip(prior, answers.tolist(), keys, strict=True):
            for row, links in {answer: 1, **self.rivals.get(key, {})}.items():
                # This very link is among the counts, and would give its own answer away.
                offsets[row] = math.log(max(0, links - (row == answer)) + _SMOOTHING)
        return F.cross_entropy(logits + torch.from_numpy(prior).to(logits.device), answers, reduction="sum")

    def _matrix(self) -> Tensor:
        return F.normalize(self.rows, dim=-1) if self.unit_rows and self.rows.requires_grad else self.rows

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the ED model's groups, and one for B′ if that is trained."""
        rows = [{"params": [self.rows], "lr": self._rows_rate}] if self.rows.requires_grad else []
        return super().parameter_groups() + rows

    def publish(self) -> None:
        """Copy the ED model and B′ back into the model."""
        super().publish()
        self._model[0].rows = self._matrix().detach().cpu().clone()


def _over_all_rows(vectors: Tensor, matrix: Tensor) -> Tensor:
    """[vectors, rows]. With a million rows, this product costs more than the transformer does."""
    with half_precision(matrix.device, True):
        return row_logits(vectors, matrix).float()


def window_weights(windows: pa.Table, rows: int, rivals: dict[str, Counter[int]], power: float) -> np.ndarray:
    """Return how often each window is drawn. With a `power`, those that teach more are drawn more."""
    contested = [key for key, links in rivals.items() if _is_contested(links)]
    return (_richness(windows, rows, contested) + 1e-3) ** power if power else np.ones(len(windows))


def _is_contested(links: Counter[int]) -> bool:
    """Whether the prior alone is often wrong about a name."""
    return max(links.values()) + _SMOOTHING < 0.9 * (links.total() + _SMOOTHING * len(links))


def _richness(windows: pa.Table, rows: int, ambiguous_keys: list[str]) -> np.ndarray:
    """How much each window can teach: its links into B′, above all those from a contested name."""
    targets = pc.list_flatten(windows["rows"]).to_numpy()
    ambiguous = pc.is_in(
        pc.list_flatten(windows["keys"]), pa.array(ambiguous_keys, pa.large_string())
    ).to_numpy()
    worth = ((targets >= 0) & (targets < rows)) * (0.25 + 0.75 * ambiguous)
    owners = pc.list_parent_indices(windows["rows"]).to_numpy()
    return np.bincount(owners, worth, len(windows)).clip(max=_RICH)
