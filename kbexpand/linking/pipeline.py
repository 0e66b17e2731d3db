"""Linking documents: the one path behind the command line, Python, HTTP, evaluation and training.

text -detect-> mentions -retrieve-> candidates -features-> table -score-> odds -decode-> links

Where the knowledge base has labels, they add to the mentions that are found, and revise the links.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kbexpand.linking.decode import Decision, Slot, Window, decode
from kbexpand.linking.detect import Detected, detect, is_borne_out
from kbexpand.linking.features.table import Table, features
from kbexpand.linking.filters import filtered, unless_left_out
from kbexpand.linking.memory import Memory
from kbexpand.linking.places.clusters import Linked, in_clusters
from kbexpand.linking.reading import Reading, read
from kbexpand.linking.reasons.stating import add_reasons
from kbexpand.linking.results import answer
from kbexpand.linking.retrieve.candidates import retrieve
from kbexpand.linking.retrieve.queries import make_queries
from kbexpand.linking.revising import is_refused, with_labels
from kbexpand.linking.score import in_documents
from kbexpand.linking.sentences import read_sentences
from kbexpand.linking.taught_spans import with_taught_spans
from kbexpand.linking.threads import single_threaded_blas
from kbexpand.model.base import Model
from kbexpand.records.core import Document
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import View


@dataclass(frozen=True, eq=False)
class Prepared:
    """A document that is ready to be decoded."""

    detected: Detected
    slots: list[Slot]
    windows: list[Window]


@single_threaded_blas()
def link(
    model: Model, view: View, documents: Sequence[Document], options: LinkOptions | None = None
) -> list[Document]:
    """Copies of the documents in which every mention has its `link`."""
    options = options or LinkOptions()
    readings = read_mentions(model, kept := filtered(view, options), documents)
    decided = _decide(model, kept, documents, readings, options)
    if kept is not view and not options.always_link:
        for own, others in zip(decided, _decide(model, view, documents, readings, options), strict=True):
            rivals = {id(each.mention): each for each in others}
            own[:] = [unless_left_out(each, rivals.get(id(each.mention), each), kept) for each in own]
    answered = [
        document.model_copy(update={"mentions": [answer(each, model, options) for each in linked]})
        for document, linked in zip(documents, decided, strict=True)
    ]
    if options.explain:
        add_reasons(model, view, answered, decided)
    return answered


@single_threaded_blas()
def decide(
    model: Model,
    view: View,
    documents: Sequence[Document],
    options: LinkOptions | None = None,
    trusted: bool = False,
) -> list[list[Linked]]:
    """Each document's mentions, given or found, with their candidates and probabilities.

    With `trusted`, mentions that are labelled with a `cluster` keep it, and their `type`.
    """
    readings = read_mentions(model, view, documents, trusted)
    return _decide(model, view, documents, readings, options or LinkOptions())


def _decide(
    model: Model, view: View, documents: Sequence[Document], readings: Sequence[Reading], options: LinkOptions
) -> list[list[Linked]]:
    prepared = prepare(model, readings, tabulate(model, view, readings, options))
    if not view.labelled_parts:
        return conclude(model, prepared, options)
    memory, concluded = Memory(model, view), []
    for document, reading, decisions in zip(
        documents, readings, _decode(model, prepared, options), strict=True
    ):
        detected, names = reading.detected, [each.slot.candidates.query.name for each in decisions]
        embeddings = np.stack([reading.sentence, reading.nearby], axis=1)
        recalled = memory.recall(detected.text, detected.spans, embeddings, names)
        linked = with_labels(model, view, detected, decisions, recalled, options)
        concluded.append(
            [
                each
                for each, own, odds in zip(linked, recalled, detected.probabilities, strict=True)
                if document.mentions is not None or (_stays(each, odds) and not is_refused(each, own, view))
            ]
        )
    return concluded


def prepare_documents(
    model: Model, view: View, documents: Sequence[Document], options: LinkOptions, trusted: bool = False
) -> list[Prepared]:
    """Every stage but the last."""
    readings = read_mentions(model, view, documents, trusted)
    return prepare(model, readings, tabulate(model, view, readings, options))


def tabulate(model: Model, view: View, readings: Sequence[Reading], options: LinkOptions) -> list[Table]:
    retrieved = retrieve(make_queries(model, view, readings), view, model.config.method, options)
    return features(model, view, readings, retrieved, options)


def read_mentions(
    model: Model, view: View, documents: Sequence[Document], trusted: bool = False
) -> list[Reading]:
    sentences = read_sentences(model, documents)
    detected = detect(model, view, documents, sentences, trusted)
    if view.labelled_parts:
        memory = Memory(model, view)
        for number in (number for number, document in enumerate(documents) if document.mentions is None):
            detected[number] = with_taught_spans(model, view, memory, detected[number], sentences[number])
    return read(model, detected, sentences)


def prepare(model: Model, readings: Sequence[Reading], tables: Sequence[Table]) -> list[Prepared]:
    slots = {}
    for table in in_documents(model.scorer, readings, tables) if model.config.method.scorer else tables:
        reading = readings[(query := table.candidates.query).document]
        for number, values in zip(query.mentions, table.values, strict=True):
            own = reading.slots.mentions[number]
            slots[query.document, number] = Slot(
                reading.detected.mentions[number], table.candidates, values, own
            )
    return [
        Prepared(
            reading.detected,
            [slots[document, number] for number in range(len(reading.detected.mentions))],
            [(w.passage, [slots[document, number] for number in w.mentions]) for w in reading.windows],
        )
        for document, reading in enumerate(readings)
    ]


def conclude(model: Model, documents: Sequence[Prepared], options: LinkOptions) -> list[list[Linked]]:
    """The last stage, with no regard to labels."""
    concluded = []
    for document, decisions in zip(documents, _decode(model, documents, options), strict=True):
        pairs = zip(in_clusters(document.detected, decisions), document.detected.probabilities, strict=True)
        concluded.append([each for each, odds in pairs if _stays(each, odds)])
    return concluded


def _decode(model: Model, documents: Sequence[Prepared], options: LinkOptions) -> list[list[Decision]]:
    windows = [window for document in documents for window in document.windows]
    decided = decode(model, windows, options)
    return [[decided[slot] for slot in document.slots] for document in documents]


def _stays(linked: Linked, probability: float) -> bool:
    winner = linked.decision.winner
    return is_borne_out(probability, 0 if winner is None else linked.decision.probabilities[winner])
