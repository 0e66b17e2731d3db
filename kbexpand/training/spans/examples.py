"""What a labelled text teaches the span model, and how several texts make a batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from kbexpand.linking.catalogue import lexicon_for
from kbexpand.linking.mentions.name_matching import NameMatcher
from kbexpand.linking.sentences import read_sentences
from kbexpand.model.base import Model
from kbexpand.model.batch import without_overlaps
from kbexpand.model.passages import description_passages
from kbexpand.model.spans.coreference import antecedent_pairs
from kbexpand.model.spans.inputs import Encoded, SpanInput
from kbexpand.model.spans.network import CLASSES, LONGEST_SPAN, Reader, SpanModel
from kbexpand.model.spans.units import Units
from kbexpand.records.core import Document
from kbexpand.records.mention_types import OTHER as NO_PLACE
from kbexpand.store.view import View
from kbexpand.training.spans.labelled import OTHER, UNSURE, Label, Labelled

_TEXTS = 256
"""Encoded at once."""
_SMALL = torch.float8_e4m3fn
_DOUBTFUL = 0.25
_SURE = 0.6
"""What a model finds with a probability between these two is neither right nor wrong as a label."""


class Antecedents(NamedTuple):
    """The pairs that `antecedent_pairs` makes of the mentions that have a cluster."""

    mentions: np.ndarray
    """Their numbers among all the mentions."""
    pairs: np.ndarray
    features: np.ndarray
    is_same: np.ndarray
    """Whether each pair is in one cluster."""

    @classmethod
    def of(cls, text: str, labels: Sequence[Label]) -> Self:
        """Return the pairs of labels that are in order."""
        numbers = [number for number, label in enumerate(labels) if label.cluster]
        pairs, features = antecedent_pairs(text, [labels[number][:2] for number in numbers])
        clusters = np.array([labels[number].cluster for number in numbers])
        return cls(np.array(numbers, int), pairs, features, clusters[pairs[:, 0]] == clusters[pairs[:, 1]])


@dataclass(frozen=True, eq=False)
class Targets:
    """The right answers for one text."""

    mentions: np.ndarray
    """[mentions, 2]: the units of each, end exclusive."""
    classes: np.ndarray
    """[mentions, CLASSES]: which each may be."""
    antecedents: Antecedents
    unsure: np.ndarray
    """[units]: those that nothing is learnt from."""
    names_only: bool

    @classmethod
    def of(cls, text: Labelled, units: Units) -> Self:
        """A label that cuts a unit, or is longer than the model's spans, counts as unsure."""
        starts, ends = units.offsets.T
        labels = []
        mentions = []
        unsure = np.zeros(len(units), bool)
        for label in sorted(text.labels):
            first = ends.searchsorted(label.start, "right")
            end = starts.searchsorted(label.end)
            fits = 0 < end - first <= LONGEST_SPAN and (starts[first], ends[end - 1]) == label[:2]
            if fits and label.kind != UNSURE:
                labels.append(label)
                mentions.append((first, end))
            else:
                unsure[first:end] = True
        classes = [[not label.types or kind in label.types for kind in CLASSES] for label in labels]
        return cls(
            mentions=np.array(mentions, np.int32).reshape(-1, 2),
            classes=np.array(classes, bool).reshape(-1, len(CLASSES)),
            antecedents=Antecedents.of(text.text, labels),
            unsure=unsure,
            names_only=text.names_only,
        )


@dataclass(frozen=True, eq=False)
class SpanExample:
    """One text against one knowledge base."""

    input: SpanInput
    """Its reading is of the encoder's layers as they are, which no span model's reader has seen."""
    targets: Targets


class ExampleMaker:
    """It matches texts and reads them with a model's description encoder, which is not trained on them."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._embeddings: dict[str, Tensor] = {}
        self._matcher = lru_cache(maxsize=8)(NameMatcher)
        with torch.device("meta"):
            self._keeping_all = Reader(model.config.shape.width)
        self._keeping_all.width = self._keeping_all.states.in_features
        self._keeping_all.set_submodule("states", torch.nn.Identity())

    @torch.no_grad()
    def __call__(self, texts: Iterable[tuple[Labelled, View]]) -> list[SpanExample]:
        """Return an example of each text. An entity's id is the text that its embedding is made from."""
        matched = [self._matched(text, view) for text, view in texts]
        self._embed({about for *_, compared in matched for _, about in compared})
        examples = []
        for start in range(0, len(matched), _TEXTS):
            batch = matched[start : start + _TEXTS]
            documents = [Document(text=text.text) for text, _, _ in batch]
            read = read_sentences(self._model, documents, self._keeping_all)
            for (text, unread, compared), sentences in zip(batch, read, strict=True):
                encoded = sentences.encoded()
                assert encoded is not None
                examples.append(
                    SpanExample(self._read(unread, compared, encoded), Targets.of(text, unread.units))
                )
        return examples

    def _matched(self, text: Labelled, view: View) -> tuple[Labelled, SpanInput, list[tuple[int, str]]]:
        """The last item has some matches, by number, each with the id of an entity to compare it with."""
        units = Units.of(text.text)
        matcher = self._matcher(view, lexicon_for(self._model, view, text.text))
        matches, matched = matcher.find(text.text, units)
        compared = [
            (number, view.fact(name.address, "id"))
            for number, match in enumerate(matched)
            for name in match.uncounted
        ]
        return text, SpanInput(units, matches, None), compared

    def _embed(self, texts: set[str]) -> None:
        model = self._model
        new = sorted(text for text in texts if text not in self._embeddings)
        passages = description_passages(new, model.tokenizer, model.config.method)
        self._embeddings.update(zip(new, model.description.estimate(passages), strict=True))

    def _read(self, unread: SpanInput, compared: list[tuple[int, str]], encoded: Encoded) -> SpanInput:
        """Each state is kept in one byte, so that all the examples of a recipe fit in memory."""
        owners = np.array([number for number, _ in compared], np.int64)
        vectors = [self._embeddings[text] for _, text in compared]
        entities = torch.stack(vectors) if vectors else torch.empty(0, self._model.config.shape.width)
        read = encoded.reading(unread.units, unread.matches, owners, entities, self._model.description.head)
        small = read.states.clamp(torch.finfo(_SMALL).min, torch.finfo(_SMALL).max).to(_SMALL)
        return replace(unread, reading=replace(read, states=small.view(torch.uint8)))


def span_inputs(examples: Sequence[SpanExample], reader: Reader | None) -> list[SpanInput]:
    """Return the examples as a span model with this reader is given them."""
    inputs = [example.input for example in examples]
    readings = [text.reading for text in inputs if text.reading]
    if reader is None or not readings:
        return [replace(text, reading=None) for text in inputs]
    small = torch.cat([reading.states for reading in readings]).to(reader.likeness.weight.device)
    states = reader.states(small.view(_SMALL).float()).split([len(text.units) for text in inputs])
    return [
        replace(text, reading=replace(reading, states=read))
        for text, reading, read in zip(inputs, readings, states, strict=True)
    ]


@torch.no_grad()
def found_in(model: SpanModel, example: SpanExample, sure: float = _SURE) -> list[Label]:
    """Return labels, with the model's types, for the spans that it finds. Those below `sure` are unsure."""
    scores = model(span_inputs([example], model.reader))
    probabilities = scores.logits.sigmoid().cpu().numpy()
    offsets = example.input.units.offsets.tolist()
    spans = [(offsets[first][0], offsets[end - 1][1]) for first, end in scores.spans.tolist()]
    likeliest_first = np.argsort(-probabilities, kind="stable")[: np.count_nonzero(probabilities > _DOUBTFUL)]
    kept = sorted(without_overlaps(spans, likeliest_first.tolist()))
    labels = []
    for number, place_type in zip(kept, model.place_types(scores.vectors[kept]), strict=True):
        kind = OTHER if probabilities[number] > sure else UNSURE
        labels.append(Label(*spans[number], kind, types=(place_type or NO_PLACE,) if model.types else ()))
    return labels


def span_f1(model: SpanModel, examples: Sequence[SpanExample]) -> float:
    """Return the F1 of the spans found, from 0 to 100. A span that touches an unsure unit does not count."""
    hits = 0
    total = 0
    for example in examples:
        starts, ends = example.input.units.offsets.T
        right = {(starts[first], ends[end - 1]) for first, end in example.targets.mentions}
        found = {
            label[:2]
            for label in found_in(model, example, sure=0.5)
            if label.is_name and not example.targets.unsure[(starts < label.end) & (label.start < ends)].any()
        }
        hits += len(found & right)
        total += len(found) + len(right)
    return 200 * hits / max(1, total)
