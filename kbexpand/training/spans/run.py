"""The run that fits a default span model, on a folder of labelled texts from many fields.

texts.json             names the base, and lists the sets
start.safetensors      is the span model that learns onward
NAME.jsonl             has one set's texts, each group with the catalogue to read it against
examples/NAME.pickle   keeps them as the encoder read them, once a run has done that
"""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from kbexpand.files.folders import Format, whole_file
from kbexpand.model.spans.network import SpanModel
from kbexpand.model.spans.units import Units
from kbexpand.records.core import Entity, Record, parse
from kbexpand.sources.files import read_records
from kbexpand.store.view import View
from kbexpand.training.recipe import Recipe, SpanFit
from kbexpand.training.spans.catalogues import names_only
from kbexpand.training.spans.examples import ExampleMaker, SpanExample, span_f1
from kbexpand.training.spans.labelled import Labelled
from kbexpand.training.spans.objective import SpanObjective
from kbexpand.training.worker import Step, Worker

TEXTS = Format("folder of texts", "texts.json", version=1, made_by="python -m recipes.spans")
START = "start.safetensors"


class TextSet(Record):
    """One file of texts."""

    name: str
    family: str | None = None
    """Sets that share a source are left out of a fit together."""


class TextGroup(Record):
    """Texts that are read against one catalogue. An entity's id is the text that its embedding is made of."""

    texts: list[Labelled]
    entities: list[Entity]


class _Pretraining(SpanObjective):
    new_parts = ("types.",)

    def __init__(
        self, spans: SpanModel, examples: Sequence[SpanExample], recipe: Recipe, fit: SpanFit
    ) -> None:
        super().__init__(spans, fit, recipe, len(examples))
        self._examples = examples
        self._without_encoder = fit.without_encoder

    def example(self, index: int, random: np.random.Generator) -> SpanExample:
        return self._examples[index]

    def forward(self, examples: Sequence[SpanExample]) -> torch.Tensor:
        if torch.rand(()) < self._without_encoder:
            examples = [replace(example, input=replace(example.input, reading=None)) for example in examples]
        return super().forward(examples)


def fit_on_texts(folder: Path, settings: SpanFit, worker: Worker) -> None:
    """Continue from the worker's position. The first worker leaves the model in the run's folder."""
    sets = [parse(TextSet, listed, str(folder)) for listed in TEXTS.read(folder)["sets"]]
    make = partial(_make_examples, worker, folder, sets)
    worker.run([Step(1, make), Step(1, partial(_train, worker, folder, sets, settings))])


def _make_examples(worker: Worker, folder: Path, sets: Sequence[TextSet]) -> None:
    model = worker.model.copy().use_best_device()
    model.fast = True
    make = ExampleMaker(model)
    (folder / "examples").mkdir(exist_ok=True)
    for done, listed in islice(enumerate(sets, 1), worker.rank, None, worker.peers):
        path = folder / "examples" / f"{listed.name}.pickle"
        if not path.exists():
            whole_file(path, pickle.dumps(make(_texts(folder, listed))))
        worker.note(stage="span examples", done=done, of=len(sets))
    worker.gather(None)


def _texts(folder: Path, listed: TextSet) -> Iterator[tuple[Labelled, View]]:
    for _, group in read_records(TextGroup, [folder / f"{listed.name}.jsonl"]):
        view = names_only(group.entities)
        yield from ((text, view) for text in group.texts if len(Units.of(text.text)))


def _train(worker: Worker, folder: Path, sets: Sequence[TextSet], settings: SpanFit) -> None:
    """The run's record gets the span F1 of each set that is left out."""
    from kbexpand.training.loop import optimise  # Imports DeepSpeed, which picks its device then.

    def read(listed: TextSet) -> list[SpanExample]:
        return pickle.loads((folder / "examples" / f"{listed.name}.pickle").read_bytes())

    if worker.position.step == 0:
        worker.model.keep_spans(SpanModel.restored(load_file(folder / START)))
    spans = worker.model.spans
    examples = [
        example for listed in sets if listed.family not in settings.left_out for example in read(listed)
    ]
    optimise(worker, _Pretraining(spans, examples, worker.recipe, settings), "span model")
    for name, weight in load_file(folder / START).items():
        if not name.startswith(_Pretraining.new_parts):
            spans.get_parameter(name).data.lerp_(weight.to(worker.model.device), settings.kept_of_start)
    left_out = {
        listed.name: span_f1(spans, read(listed)) for listed in sets if listed.family in settings.left_out
    }
    worker.note(stage="span model", left_out=left_out)
