"""What became of each labelled mention."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kbexpand.evaluation.answers import Answers, is_labelled, osm_ids
from kbexpand.linking.pipeline import decide
from kbexpand.linking.places.clusters import Linked
from kbexpand.linking.places.site import coordinates, kilometres
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.model.base import Model
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, Mention
from kbexpand.records.linked import in_context
from kbexpand.records.mention_types import field
from kbexpand.store.view import StoredEntity, View


@dataclass(frozen=True)
class Outcome:
    """One mention's label, beside what the linker made of it."""

    document: int
    """Its place among the documents."""
    where: dict[str, Any]
    answer: str | None
    """The right entity, at the end of any redirects. None for a label of "none", or a span without one."""
    labelled: bool = True
    """False for a found mention whose span is not among the labelled ones."""
    in_kb: bool = False
    seen: bool = False
    """Whether the answer has a row of B′."""
    sentences: int = 0
    candidates: tuple[str, ...] = ()
    """The likeliest first."""
    rivals: int | None = None
    """How many of them were given or go by the name. None stands for all."""
    link: str | None = None
    score: float = 0.0
    baseline: str | None = None
    """What `most_frequent` links to."""
    cluster: str | None = None
    """Its label."""
    kilometres: float | None = None
    """From the link to the answer. None if the answer has no location, and infinite if the link has none."""

    @property
    def correct(self) -> bool:
        """Whether it has an answer, and is linked to that."""
        return self.answer is not None and self.link == self.answer

    def error(self) -> dict[str, Any] | None:
        """Return its line in the list of errors, if it is one."""
        if self.link == self.answer or (self.link is None and not self.in_kb):
            return None
        causes = {
            "not a labelled span": not self.labelled,
            "not in the knowledge base": not self.in_kb,
            "not a candidate": self.answer not in self.candidates,
            "no link": self.link is None,
        }
        cause = next((cause for cause, holds in causes.items() if holds), "another candidate won")
        return {**self.where, "entity": self.answer, "link": self.link, "score": self.score, "cause": cause}


def most_frequent(candidates: Candidates) -> str | None:
    """Return the baseline's link: the given or named candidate that was linked most from the surface."""
    ranked = (
        (match.exact_links, match.links, match.named, entity.popularity or entity.links or 0, entity.id)
        for entity, match in zip(candidates.entities, candidates.matches, strict=True)
        if candidates.query.listed is not None or match.named or match.links
    )
    return max(ranked, default=(None,))[-1]


def outcomes(
    model: Model, view: View, documents: Iterable[Document], find: bool = False, truth: View | None = None
) -> Iterator[Outcome]:
    """Link the documents, with their own mentions unless `find`. Answers are looked up in `truth`."""
    number = 0
    for batch in in_batches(documents):
        asked = [d.model_copy(update={"mentions": None if find else d.mentions or []}) for d in batch]
        yield from judge(truth or view, batch, decide(model, view, asked, trusted=True), find, number)
        number += len(batch)


def judge(
    truth: View,
    documents: Sequence[Document],
    decided: Sequence[list[Linked]],
    find: bool = False,
    first: int = 0,
) -> Iterator[Outcome]:
    """Compare the documents' labels with what was decided. They are numbered from `first`."""
    answers = Answers(truth, documents)
    stored = truth.stored(address for d in documents for m in d.mentions or () for address in answers.of(m))
    for number, (document, found) in enumerate(zip(documents, decided, strict=True), first):
        for label, linked in _pairs(document.mentions or [], found, find):
            right = [stored[address] for address in answers.of(label)] if label else []
            span = linked.mention if linked else label
            assert span is not None
            yield to_outcome(
                number, document, span, label, _ranking(linked) if linked else Ranking([]), right
            )


def _pairs(
    labels: Sequence[Mention], decided: list[Linked], find: bool
) -> Iterator[tuple[Mention | None, Linked | None]]:
    if not find:
        yield from ((linked.mention, linked) for linked in decided if is_labelled(linked.mention))
        return
    found = {(linked.mention.start, linked.mention.end): linked for linked in decided}
    for label in labels:
        linked = found.pop((label.start, label.end), None)
        if is_labelled(label):
            yield label, linked
    yield from ((None, linked) for linked in found.values())


class Ranking(NamedTuple):
    """What a linker made of one mention."""

    entities: list[StoredEntity]
    """The likeliest first."""
    link: StoredEntity | None = None
    score: float = 0.0
    baseline: str | None = None
    rivals: int | None = None


def _ranking(linked: Linked) -> Ranking:
    decision = linked.decision
    candidates = linked.decision.slot.candidates
    ranked = [candidates.entities[n] for n in np.argsort(-decision.probabilities[:-1], kind="stable")]
    score = 0.0 if decision.winner is None else round(float(decision.probabilities[decision.winner]), 4)
    return Ranking(ranked, decision.entity, score, most_frequent(candidates), int(candidates.named.sum()))


def to_outcome(
    number: int,
    document: Document,
    span: Mention,
    label: Mention | None,
    ranking: Ranking,
    right: list[StoredEntity],
) -> Outcome:
    """Return the outcome of a span. Of several right answers, the one that was ranked highest counts."""
    ranked = [entity.id for entity in ranking.entities]
    answer = min(right, key=lambda entity: [*ranked, entity.id].index(entity.id), default=None)
    cluster = field(label, "cluster") if label else None
    start = span.start
    end = span.end
    context = in_context(document.text, start, end)
    return Outcome(
        number,
        {"document": document.id, "start": start, "end": end, "context": context},
        answer.id if answer else (label.entity or next(iter(osm_ids(label)), None)) if label else None,
        labelled=label is not None,
        in_kb=answer is not None,
        seen=bool(answer and answer.static),
        sentences=answer.evidence if answer else 0,
        candidates=tuple(ranked),
        rivals=ranking.rivals,
        link=ranking.link.id if ranking.link else None,
        score=ranking.score,
        baseline=ranking.baseline,
        cluster=None if cluster is None else str(cluster),
        kilometres=_error(answer, ranking.link),
    )


def _error(answer: StoredEntity | None, link: StoredEntity | None) -> float | None:
    if answer is None or answer.lat is None:
        return None
    if link is None or link.lat is None:
        return math.inf
    return round(float(kilometres(coordinates([answer]), coordinates([link]))[0, 0]), 2)


def gained_and_lost(before: Sequence[Outcome], after: Sequence[Outcome]) -> dict[str, list[dict[str, Any]]]:
    """Return the mentions that went from wrong to right between two runs, and those that went back."""
    old = {(one.document, one.where["start"], one.where["end"]): one for one in before}
    new = {(one.document, one.where["start"], one.where["end"]): one for one in after}
    found: dict[str, list[dict[str, Any]]] = {"gained": [], "lost": []}
    for key, outcome in sorted((old | new).items()):
        # An unlabelled span that one run did not find has no link there, which is right.
        old_link = old[key].link if key in old else None
        new_link = new[key].link if key in new else None
        was_right = key not in old or old_link == old[key].answer
        is_right = key not in new or new_link == new[key].answer
        if was_right != is_right:
            change = {**outcome.where, "entity": outcome.answer, "before": old_link, "after": new_link}
            found["gained" if is_right else "lost"].append(change)
    return found
