"""Training both heads at once: each span's class, and each mention's antecedent."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kbexpand.model.places.heads import PlaceHeads
from kbexpand.records.core import Document
from kbexpand.sources.files import read_records
from kbexpand.training.loop import optimise
from kbexpand.training.objective import Objective
from kbexpand.training.places.lessons import Lesson, lessons
from kbexpand.training.places.travel import travel_notes
from kbexpand.training.worker import Step, Worker

_DEV_DOCUMENTS = 200


def train_heads(worker: Worker) -> None:
    """Continue from the worker's position. The first worker leaves the model in the run's folder."""
    documents = [document for _, document in read_records(Document, [worker.folder.labelled])]
    objective = PlaceObjective(worker, documents)
    worker.run([Step(worker.recipe.places.share, lambda: optimise(worker, objective, "place heads"))])


class PlaceObjective(Objective[Lesson]):
    part: PlaceHeads

    def __init__(self, worker: Worker, documents: list[Document]) -> None:
        model = worker.model
        assert model.places is not None
        order = np.random.default_rng(worker.recipe.seed).permutation(len(documents))
        documents, unseen = [documents[n] for n in order], min(_DEV_DOCUMENTS, len(documents) // 20)
        documents += travel_notes(documents[unseen:], worker.recipe.seed)
        taught = [list(lessons(d, model.tokenizer, model.config.shape.positions)) for d in documents]
        self.dev = [lesson for own in taught[:unseen] for lesson in own]
        self.seen = [lesson for own in taught[unseen:] for lesson in own]
        super().__init__(model.places, worker.recipe.places, worker.recipe, np.ones(len(self.seen)))
        self.part.transformer.slots.requires_grad_(False)

    def example(self, index: int, random: np.random.Generator) -> Lesson:
        return self.seen[index]

    def forward(self, examples: Sequence[Lesson]) -> Tensor:
        """Minus the log probability of all that the labels allow, for each span and for each mention."""
        heads = self.part
        characters = heads([piece for lesson in examples for piece in lesson.pieces])
        starts = np.cumsum([0, *(sum(map(len, lesson.pieces)) for lesson in examples)])
        firsts = np.cumsum([0, *(len(lesson.mentions) for lesson in examples)])

        def joined(name: str, offsets: np.ndarray | None = None) -> np.ndarray:
            arrays = [getattr(lesson, name) for lesson in examples]
            return np.concatenate(arrays if offsets is None else list(map(np.add, arrays, offsets)))

        loss = _surprise(heads.classify(characters, joined("spans", starts)), joined("allowed"))
        pairs, mentions = joined("pairs", firsts), heads.describe(characters, joined("mentions", starts))
        # A row for each mention: no antecedent, and then its pairs, which stand together.
        cells = pairs[:, 0], 1 + np.arange(len(pairs)) - pairs[:, 0].searchsorted(pairs[:, 0])
        right = np.zeros((len(mentions), cells[1].max(initial=0) + 1), bool)
        right[cells] = joined("same")
        right[:, 0] = ~right.any(axis=1)
        scores = characters.new_full(right.shape, -torch.inf)
        scores[:, 0] = 0
        scores[tuple(map(torch.from_numpy, cells))] = heads.rank(mentions, pairs, joined("features"))
        return loss + _surprise(scores, right)

    def dev_loss(self) -> float | None:
        return self.mean_loss(self.dev)


def _surprise(logits: Tensor, allowed: np.ndarray) -> Tensor:
    ruled_out = torch.from_numpy(~allowed).to(logits.device)
    return (logits.logsumexp(dim=1) - logits.masked_fill(ruled_out, -torch.inf).logsumexp(dim=1)).sum()
