"""The run of `train-places`: the span model learns the types and clusters of documents' place mentions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from random import Random

import numpy as np
import regex
import torch

from kbexpand.model.base import Model
from kbexpand.model.spans.network import SpanModel
from kbexpand.records.core import Document, Mention
from kbexpand.records.errors import InputError
from kbexpand.records.mention_types import NOMINALS, TYPES, field, labelled_types
from kbexpand.records.mention_types import OTHER as NO_PLACE
from kbexpand.sources.files import read_records
from kbexpand.store.view import View
from kbexpand.training.recipe import Recipe
from kbexpand.training.spans.catalogues import Catalogues, names_only
from kbexpand.training.spans.examples import ExampleMaker, SpanExample, found_in
from kbexpand.training.spans.labelled import OTHER, PLACE, Label, Labelled, without_overlaps
from kbexpand.training.spans.objective import SpanObjective
from kbexpand.training.spans.travel import travel_notes
from kbexpand.training.worker import Step, Worker

_CHARACTERS = 600
"""A longer document makes several examples."""
_DEV_DOCUMENTS = 200
_LINE = regex.compile(r"(?:[川河線橋道]|通り?|道路|\d号|トンネル)$(?<!北海道)")
"""Where a set does not tell roads and rivers from other places, the name's end does."""


def check_labels(document: Document, place: str) -> bool:
    """Return whether it can teach anything: it has no mention, or one with a `type` or a `cluster`."""
    for index, mention in enumerate(document.mentions or ()):
        unknown = set(labelled_types(mention)).difference(TYPES, [NO_PLACE])
        if unknown:
            raise InputError(
                f"{place}: mentions[{index}].type: {min(unknown)!r} is no type of mention. "
                f"Give one of {', '.join(TYPES)}, or {NO_PLACE} for what is no place."
            )
    labelled = (labelled_types(m) or field(m, "cluster") is not None for m in document.mentions or ())
    return bool(document.text.strip()) and (document.mentions == [] or any(labelled))


def place_label(mention: Mention, text: str) -> Label:
    """Return a mention's label. Sets label different things, so it may allow several types."""
    types = labelled_types(mention)
    if "LINE_NAME" in types and "LINE_NOM" not in types and len(types) > 1:
        if _LINE.search(text[mention.start : mention.end]):
            types = ["LINE_NAME", *{NO_PLACE}.intersection(types)]
        else:
            types.remove("LINE_NAME")
    cluster = field(mention, "cluster")
    kind = OTHER if types[:1] == [NO_PLACE] else PLACE
    return Label(
        mention.start, mention.end, kind, types=tuple(types), cluster="" if cluster is None else f"#{cluster}"
    )


def add_place_heads(model: Model) -> None:
    """Give the model a span model that has every head, in place of any heads of an earlier release."""
    spans = SpanModel.restored({name: weight.clone() for name, weight in model.spans.state_dict().items()})
    spans.add_reader(model.config.shape.width)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        spans.add_types()
        spans.add_coreference()
    model.keep_spans(spans)
    model.earlier_places = None
    model.config.place_layers = 0


def train_heads(worker: Worker) -> None:
    """Continue from the worker's position. The first worker leaves the model in the run's folder."""
    from kbexpand.training.loop import optimise  # Imports DeepSpeed, which picks its device then.

    documents = [document for _, document in read_records(Document, [worker.folder.labelled])]
    objective = PlaceObjective(worker.model.use_best_device(), worker.recipe, documents)
    worker.run([Step(worker.recipe.places.share, lambda: optimise(worker, objective, "place heads"))])


class PlaceObjective(SpanObjective):
    """Each text is read against a made-up catalogue, so that the model goes on finding what one holds."""

    new_parts = ("types.", "coreference.")

    def __init__(self, model: Model, recipe: Recipe, documents: Sequence[Document]) -> None:
        shuffled = [documents[n] for n in np.random.default_rng(recipe.seed).permutation(len(documents))]
        withheld = min(_DEV_DOCUMENTS, len(documents) // 20)
        taught = shuffled[withheld:]
        self._withheld = list(_texts(shuffled[:withheld]))
        self._taught = list(_texts(taught + travel_notes(taught, recipe.seed)))
        super().__init__(model.spans, recipe.places, recipe, len(self._taught))
        self._shipped = [model.shipped_spans.to(model.device)]
        self._make = ExampleMaker(model)
        self._completed = cache(lambda index: self._complete(self._taught[index]))
        names = sorted({text.surface(x).strip() for text in self._taught for x in text.labels} - {""})
        self._catalogues = Catalogues({}, names, names)

    def _complete(self, text: Labelled) -> Labelled:
        """Return it with the other names that the shipped model finds, so that those are not forgotten."""
        (example,) = self._make([(text, View.of([]))])
        others = [
            label._replace(types=(NO_PLACE,))
            for label in found_in(self._shipped[0], example)
            if not text.surface(label).islower() and label.types in ((), (NO_PLACE,))
        ]
        return replace(text, labels=without_overlaps([*text.labels, *others]))

    def example(self, index: int, random: np.random.Generator) -> SpanExample:
        """Return a labelled text, with a catalogue of names that is drawn for it."""
        text = self._completed(index)
        names = [label for label in text.labels if not set(label.types) <= set(NOMINALS)]
        _, entities = self._catalogues.draw(replace(text, labels=names), Random(int(random.integers(2**32))))
        return self._make([(text, names_only(entities))])[0]

    @cached_property
    def _dev(self) -> list[SpanExample]:
        return self._make((self._complete(text), View.of([])) for text in self._withheld)

    def dev_loss(self) -> float | None:
        """Return the loss on the withheld texts."""
        return self.mean_loss(self._dev)


def _texts(documents: Sequence[Document]) -> Iterator[Labelled]:
    """Of labels that overlap, the longest holds."""
    for document in documents:
        labels = [place_label(mention, document.text) for mention in document.mentions or ()]
        outermost = without_overlaps(sorted(labels, key=lambda label: label.start - label.end))
        names_only = bool((document.model_extra or {}).get("names_only"))
        yield from Labelled(document.text, outermost, names_only).excerpts(_CHARACTERS)
