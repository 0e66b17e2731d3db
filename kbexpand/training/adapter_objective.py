"""Pretraining the ED model's adapter on a corpus, onward from the shipped one.

The base stays frozen, so the trained model makes the same rows as the default does.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.model.adapter.model import surface_embeddings
from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.base import Model
from kbexpand.model.batch import Passage, by_length
from kbexpand.model.precision import half_precision
from kbexpand.training.adapter_loss import LabelledWindow, adapter_loss
from kbexpand.training.ed_objective import window_weights
from kbexpand.training.frequent import FrequentEntities
from kbexpand.training.loop import optimise
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import EDStage, Recipe
from kbexpand.training.worker import Step, Worker

_RIVALS = 8
_NEAREST = 8
"""A link's look-alikes are drawn from so many entities."""
_DEV_WINDOWS = 256
_ENCODED_AT_ONCE = 4096

Example = tuple[LabelledWindow, list[int]]
"""A window without its words' states, and where its sentences begin."""


def adapter_steps(worker: Worker, frequent: FrequentEntities) -> list[Step]:
    """Return the stages that train an adapter. It needs no B′, and learns for both encoders at once."""
    estimates = Estimates(worker.model, frequent)

    def pretrain(stage: EDStage) -> None:
        model = worker.model.use_best_device()
        objective = AdapterObjective(model, stage, worker.recipe, worker.folder.table("windows"), estimates)
        optimise(worker, objective, "ED model")
        if worker.position.step:
            model.mark_trained()

    return [Step(stage.share, partial(pretrain, stage)) for stage in worker.recipe.pretraining.stages]


class Estimates:
    """What the frozen base makes of each entity. It is encoded when first needed, and serves every stage."""

    def __init__(self, model: Model, frequent: FrequentEntities) -> None:
        self.frequent = frequent
        self.encoder = RowEncoder(model)
        self.pairs = torch.empty(len(frequent), 2, model.config.shape.width)
        self.shares = torch.full([len(frequent)], torch.nan)

    def encode(self, rows: np.ndarray) -> None:
        """Fill in those of these rows that are still missing."""
        missing = rows[self.shares[rows].isnan().numpy()].tolist()
        for start in range(0, len(missing), _ENCODED_AT_ONCE):
            new = missing[start : start + _ENCODED_AT_ONCE]
            pairs, shares = self.encoder.estimates([self.frequent[row] for row in new])
            self.pairs[new] = torch.from_numpy(pairs)
            self.shares[new] = torch.from_numpy(shares)


class AdapterObjective(Objective[Example]):
    """The adapter learns to tell each link of a corpus from its rivals."""

    part: EDAdapter

    def __init__(
        self,
        model: Model,
        stage: EDStage,
        recipe: Recipe,
        windows: pa.Table,
        estimates: Estimates,
    ) -> None:
        assert model.adapter
        frequent = estimates.frequent
        self._windows = windows
        self._estimates = estimates
        self._rivals = frequent.rivals()
        random = np.random.default_rng(recipe.seed)
        order = random.permutation(len(windows))
        unseen, self._seen = np.split(order, [min(_DEV_WINDOWS, len(windows) // 10)])
        weights = window_weights(windows, len(frequent), self._rivals, recipe.pretraining.density_power)
        super().__init__(model.adapter, stage, recipe, weights[self._seen])
        self.part.requires_grad_(True)
        self._model = [model]
        self._mask_rate = recipe.pretraining.mask_rate
        self._dev = [self._example(number, random) for number in unseen.tolist()]
        self._look_alikes = recipe.pretraining.look_alikes
        if self._look_alikes:
            estimates.encode(np.arange(len(frequent)))

    def example(self, index: int, random: np.random.Generator) -> Example:
        """Return a window with some of its links shown, and the places where its sentences begin."""
        return self._example(int(self._seen[index]), random)

    def _example(self, number: int, random: np.random.Generator) -> Example:
        window = self._windows.slice(number, 1).to_pylist()[0]
        linked = np.flatnonzero(np.array(window["rows"]) >= 0)
        rivals = [random.permutation(list(self._rivals.get(window["keys"][n], ())))[:_RIVALS] for n in linked]
        draws = random.random(len(linked))
        shown = draws > max(self._mask_rate, draws.min())
        passage = Passage(window["words"][1:-1], (np.array(window["spans"])[linked] - 1).tolist())
        return LabelledWindow(passage, np.array(window["rows"])[linked], rivals, shown), window.get(
            "cuts"
        ) or []

    def labels(self, example: Example) -> int:
        """Return the number of masked links."""
        return int(np.count_nonzero(~example[0].shown))

    def forward(self, examples: Sequence[Example]) -> Tensor:
        """Return the summed loss of choosing each masked link's entity among its rivals."""
        windows = self._read(examples)
        if self._look_alikes:
            windows = self._with_look_alikes(windows)
        needed = [rows for window in windows for rows in (window.answers, *window.rivals)]
        self._estimates.encode(np.unique(np.concatenate(needed)).astype(int))
        vocabulary = self._model[0].description.transformer.words.weight
        return adapter_loss(self.part, vocabulary, self._estimates.pairs, self._estimates.shares, windows)

    @torch.no_grad()
    def _read(self, examples: Sequence[Example]) -> list[LabelledWindow]:
        """With their words' states. The base reads sentence by sentence, as it does in linking."""
        model = self._model[0]
        sentences = []
        for window, cuts in examples:
            words = window.passage.words
            for first, last in pairwise([0, *cuts, len(words)]):
                sentences.append(Passage([model.tokenizer.cls, *words[first:last], model.tokenizer.sep]))
        transformer = self._estimates.encoder.inference.for_rows(model.description).transformer
        states = dict[int, np.ndarray]()
        for members, batch in by_length(sentences, model.device):
            outputs = np.split(
                transformer(batch).float().cpu().numpy(), np.cumsum([len(sentences[n]) for n in members])
            )
            states.update(zip(members, (output[1:-1] for output in outputs), strict=False))
        ordered = iter(states[number] for number in range(len(sentences)))
        joined = (np.concatenate([next(ordered) for _ in range(len(cuts) + 1)]) for _, cuts in examples)
        return [
            window._replace(passage=Passage(window.passage.words, window.passage.slots, outputs))
            for (window, _), outputs in zip(examples, joined, strict=True)
        ]

    def _with_look_alikes(self, windows: Sequence[LabelledWindow]) -> list[LabelledWindow]:
        """Return the windows with more rivals: some of the entities that are nearest to each mention."""
        surfaces = torch.from_numpy(surface_embeddings([window.passage for window in windows]))
        with half_precision(surfaces.device, True):
            cosines = surfaces @ self._estimates.pairs[:, 0].T
        nearest = cosines.topk(min(_NEAREST, cosines.shape[1])).indices
        drawn = torch.randint(nearest.shape[1], (len(nearest), self._look_alikes))
        look_alikes = iter(nearest.gather(1, drawn).tolist())
        return [
            window._replace(rivals=[[*rivals, *next(look_alikes)] for rivals in window.rivals])
            for window in windows
        ]

    def dev_loss(self) -> float | None:
        """Return the loss on the withheld windows."""
        return self.mean_loss(self._dev)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return all the adapter's weights, at one rate."""
        return [{"params": list(self.part.parameters()), "lr": self.stage.learning_rate}]

    def publish(self) -> None:
        """Make these weights the model's trained adapter."""
        state = {name: weight.cpu() for name, weight in self.part.state_dict().items()}
        self._model[0].trained_adapter = EDAdapter.restored(state)
