"""The scorer's opinions of mentions that are to be labelled, and the questions that a user gets."""

import heapq
from collections.abc import Iterable, Sequence
from random import Random

from kbexpand.files.progress import counting
from kbexpand.linking.columns.fitting import fit, sample_step
from kbexpand.linking.labels.questions import Question, check_limit, questions
from kbexpand.linking.labels.sentences import sentences_around
from kbexpand.linking.labels.sightings import Sighting
from kbexpand.linking.pipeline import link, sight
from kbexpand.model.base import Model
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, Mention
from kbexpand.records.labels import CHOICES, Opinion
from kbexpand.records.matching import MatchOptions
from kbexpand.records.mention_types import field
from kbexpand.records.options import LinkOptions
from kbexpand.store.snapshot import Snapshot

_MOST_DOCUMENTS = 2000
"""Of more than these, a random sample is linked."""


def sighted(
    model: Model, snapshot: Snapshot, documents: Sequence[Document], options: LinkOptions | None = None
) -> list[list[Sighting]]:
    """Return what the scorer makes of each given mention of each document."""
    view = snapshot.unlabelled()
    return [seen for batch in in_batches(documents) for seen in sight(model, view, batch, options)]


def opinions(
    model: Model, snapshot: Snapshot, documents: Sequence[Document], options: LinkOptions
) -> list[list[Opinion]]:
    """Return what labels keep of that."""
    seen = sighted(model, snapshot, documents, options)
    return [[sighting.opinion(snapshot.model_id) for sighting in of_document] for of_document in seen]


def options_for(model: Model, snapshot: Snapshot, documents: Sequence[Document]) -> LinkOptions:
    """Return the options of a review. If the documents are a table's rows, its columns are weighed."""
    options = MatchOptions(top_k=len(CHOICES))
    if any(mention.cells for document in documents for mention in document.mentions or ()):
        options.weights = fit(model, snapshot, documents[:: sample_step(len(documents))], options)
    return options


def review(model: Model, snapshot: Snapshot, documents: Iterable[Document], limit: int) -> list[Document]:
    """Return the mentions that are most worth labelling, each as its sentence with that one mention.

    It has its `link` and `alternatives`. Its `sampled` and its `opinion` are for `teach`, which could not
    tell from the sentence alone what the scorer made of the mention in its document.
    """
    check_limit(limit)
    sample = _sample(documents)
    options = options_for(model, snapshot, sample)
    linked: list[Document] = []
    with counting("documents", len(sample)) as advance:
        for batch in in_batches(sample):
            linked += link(model, snapshot, batch, options)
            advance(len(batch))
    asked = questions(model, snapshot, linked, limit)
    numbers = sorted({question.document for question in asked})
    with_questions = [linked[number] for number in numbers]
    seen = dict(zip(numbers, opinions(model, snapshot, with_questions, options), strict=True))
    return [_excerpt(question, linked[question.document], seen[question.document]) for question in asked]


def _sample(documents: Iterable[Document]) -> list[Document]:
    """They keep their order."""
    random = Random(0)
    drawn = heapq.nsmallest(_MOST_DOCUMENTS, enumerate(documents), key=lambda _: random.random())
    return [document for _, document in sorted(drawn, key=lambda pair: pair[0])]


def _excerpt(question: Question, document: Document, seen: Sequence[Opinion]) -> Document:
    mentions = document.mentions or []
    span = question.start, question.end
    number = [(mention.start, mention.end) for mention in mentions].index(span)
    (sentence,) = sentences_around(document.text, [span])
    mention = Mention.model_validate(
        {
            "start": sentence.start,
            "end": sentence.end,
            "link": mentions[number].link,
            "alternatives": field(mentions[number], "alternatives"),
            "sampled": question.sampled,
            "opinion": seen[number].model_dump(),
        }
    )
    return Document(id=document.id, text=sentence.text, mentions=[mention])
