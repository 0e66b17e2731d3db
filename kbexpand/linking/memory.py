"""The labels that apply to a mention: that of its very sentence, or those of its surface in like ones."""

import json
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from kbexpand.linking.features.cosines import stretched
from kbexpand.linking.sentences import read_sentences, sentence_embeddings
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, Mention, Sentence
from kbexpand.records.labels import LABEL_PREFIX, label_id
from kbexpand.store.view import Address, View
from kbexpand.text.folding import stem_key
from kbexpand.text.names import unqualified
from kbexpand.text.words import sentence_starts

_REACH = 300
"""Characters that a label keeps on each side of its span, where the sentence is longer."""

Answer = Address | None
"""An entity, or "none of ours"."""


class Likeness(NamedTuple):
    """The fitted numbers, for the cosine between a mention's context and a label's."""

    even: float
    slope: float
    """The odds that the two mean the same rise by `exp(slope * (cosine - even))`."""
    alike: float
    """Few contexts of another sense come this near. Above it, a label outweighs the scorer."""


@cache
def default_likeness() -> Likeness:
    return Likeness(**json.loads(files("kbexpand.model").joinpath("defaults/labels.json").read_bytes()))


@dataclass(frozen=True)
class Recalled:
    """What the labels say of one mention."""

    weights: dict[Answer, float] = field(default_factory=dict)
    """Of each answer whose labels apply, where the scorer's whole opinion weighs 1."""
    factors: dict[Answer, float] = field(default_factory=dict)
    """By how much each answer's nearest label raises its odds. This tips a close call."""
    taught: bool = False
    """Whether this span of this sentence has a label. Its answer is then the only one."""
    refused: bool = False
    """Whether a null label, in any context, asks that its surface be ignored."""
    is_name: bool | None = None
    """What the nearest label that applies says of that, if it is a null one."""
    newcomers: frozenset[Address] = frozenset()
    """The entities that got the name after the null labels that apply were taught. Those leave them open."""


class _Labels(NamedTuple):
    """Those of one surface whose entity is in the view, or is null."""

    answers: list[Answer]
    contexts: np.ndarray
    numbers: dict[str, int]
    """By the id of each label's row, its place in the lists."""
    are_names: list[bool | None]
    newcomers: list[frozenset[Address]]
    refused: bool


def _extras(view: View, label: Address) -> dict[str, Any]:
    return json.loads(view.fact(label, "extras") or "{}")


def is_name(view: View, label: Address) -> bool | None:
    """A label's `is_name`."""
    return _extras(view, label).get("is_name")


def newcomers(view: View, surface: str, namesakes: Sequence[str]) -> frozenset[Address]:
    """Return the entities that go by a surface, other than the `namesakes` that its null label rules out."""
    unlisted = view.namesakes(surface) - set(view.resolve(namesakes).values())
    return frozenset(entity for entity in unlisted if not _is_only_taught(view, entity, surface))


def _is_only_taught(view: View, entity: Address, surface: str) -> bool:
    """Tell whether an entity may go by a surface only because labels say so. Then the contexts decide."""
    key = stem_key(surface)
    name = unqualified(view.fact(entity, "name"))
    if key in {stem_key(name), *map(stem_key, name.split()[-1:])}:
        return False
    pointers = view.locate(view.leading_to([view.fact(entity, "id")]))
    labels = (address for id_, address in pointers.items() if id_.startswith(LABEL_PREFIX))
    return any(stem_key(view.fact(label, "name")) == key for label in labels)


def is_ignored(view: View, surface: str) -> bool:
    """Whether it has a null label, other than one that says that it is a name."""
    return any(not entity and not is_name(view, label) for label, entity in view.labels_of(surface).items())


class Memory:
    """The labels of a view. It keeps those that it has read, so it serves one batch of documents."""

    def __init__(self, model: Model, view: View) -> None:
        self._model, self._view = model, view
        self._of = cache(self._read)
        self._newcomers = cache(partial(newcomers, view))

    def _read(self, surface: str) -> _Labels | None:
        view, named = self._view, self._view.labels_of(surface)
        entities = view.resolve(set(filter(None, named.values())))
        answers = {
            a: entities[id_] if id_ else None for a, id_ in named.items() if not id_ or id_ in entities
        }
        if not answers:
            return None
        return _Labels(
            list(answers.values()),
            contexts(view.vectors(answers)),
            {view.fact(address, "id"): number for number, address in enumerate(answers)},
            [is_name(view, address) for address in answers],
            [self._left_open(address) if named[address] is None else frozenset() for address in answers],
            is_ignored(view, surface),
        )

    def _left_open(self, label: Address) -> frozenset[Address]:
        """Return the `newcomers` of a null label. One that says "not a name" holds whatever is added."""
        extras = _extras(self._view, label)
        if extras.get("is_name") is False or "namesakes" not in extras:
            return frozenset()
        return self._newcomers(self._view.fact(label, "name"), tuple(extras["namesakes"]))

    def recall(
        self, text: str, spans: Sequence[Span], embeddings: np.ndarray, names: Sequence[str] = ()
    ) -> list[Recalled]:
        """`embeddings` are the spans' `sentence_embeddings`, and `names` their surfaces spelt out.

        Where a document defines an abbreviation, it is the labels of the long form that apply. Those of the
        abbreviation itself only tip the odds, since it may have stood for something else there.
        """
        surfaces, recalled = [text[start:end] for start, end in spans], []
        for surface, name, sentence, context in zip(
            surfaces, names or surfaces, sentences_around(text, spans), contexts(embeddings), strict=True
        ):
            stop_if_abandoned()
            own = self._of(surface)
            if own and (number := own.numbers.get(LABEL_PREFIX + label_id(sentence))) is not None:
                found = Recalled(
                    {own.answers[number]: 1.0},
                    taught=True,
                    is_name=own.are_names[number],
                    newcomers=own.newcomers[number],
                )
            else:
                found = self._weigh(self._of(name), context)
                for answer, factor in self._weigh(own if name != surface else None, context).factors.items():
                    found.factors[answer] = max(found.factors.get(answer, 1.0), factor)
            recalled.append(replace(found, refused=bool(own and own.refused)))
        return recalled

    def _weigh(self, labels: _Labels | None, context: np.ndarray) -> Recalled:
        if labels is None:
            return Recalled()
        even, slope, alike = default_likeness()
        weights, factors = dict[Answer, float](), dict[Answer, float]()
        cosines = stretched(labels.contexts @ context, "meaning", self._model)
        near = np.flatnonzero(cosines > min(even, alike)).tolist()
        for number in near:
            answer, cosine = labels.answers[number], float(cosines[number])
            factors[answer] = max(factors.get(answer, 1.0), math.exp(slope * (cosine - even)))
            if cosine > alike:
                weights[answer] = weights.get(answer, 0.0) + math.exp(slope * (cosine - alike))
        left_open = [labels.newcomers[number] for number in near if labels.answers[number] is None]
        return Recalled(
            weights,
            factors,
            is_name=labels.are_names[cosines.argmax()] if weights else None,
            newcomers=frozenset.intersection(*left_open) if left_open else frozenset(),
        )


def contexts(embeddings: np.ndarray) -> np.ndarray:
    """From `sentence_embeddings`, those of the other words, or of the span itself where it stands alone."""
    return np.where(embeddings[:, 1].any(axis=1, keepdims=True), embeddings[:, 1], embeddings[:, 0])


def sentences_around(text: str, spans: Sequence[Span]) -> list[Sentence]:
    """Each span in its sentence, without the white space around either."""
    cuts, sentences = [*sentence_starts(text), len(text)] if spans else [], []
    for start, end in spans:
        if stripped := (surface := text[start:end]).strip():
            start += len(surface) - len(surface.lstrip())
            end = start + len(stripped)
        before = text[max(cuts[bisect_right(cuts, start) - 1], start - _REACH) : start].lstrip()
        after = text[end : min(cuts[bisect_left(cuts, end)], end + _REACH)].rstrip()
        whole = before + text[start:end] + after
        sentences.append(Sentence(text=whole, start=len(before), end=len(whole) - len(after)))
    return sentences


def embed_contexts(model: Model, sentences: Iterable[Sentence]) -> list[np.ndarray]:
    """The `sentence_embeddings` of each one's span. A sentence with several labels is read once."""
    wanted, spans = list(sentences), defaultdict[str, list[Mention]](list)
    for sentence in wanted:
        spans[sentence.text].append(Mention(start=sentence.start, end=sentence.end))
    embedded = {}
    for batch in filter(None, in_batches(Document(text=text, mentions=own) for text, own in spans.items())):
        for document, read in zip(batch, read_sentences(model, batch), strict=True):
            own = [(mention.start, mention.end) for mention in document.mentions or ()]
            for span, pair in zip(
                own, sentence_embeddings(model, [(read, each) for each in own]), strict=True
            ):
                embedded[document.text, *span] = pair
    return [embedded[sentence.text, sentence.start, sentence.end] for sentence in wanted]
