"""Choosing the few reasons that a mention is given."""

from collections.abc import Sequence

from kbexpand.linking.places.clusters import Linked
from kbexpand.linking.reasons.columns import column_claims
from kbexpand.linking.reasons.contest import Claim, Contest, feature_claims, quoted, runner_up, topic_weights
from kbexpand.linking.reasons.context import ContextWords
from kbexpand.linking.reasons.facts import counts_fact, document_fact, geography_fact
from kbexpand.linking.reasons.names import Comparison, compare_names, name_claims
from kbexpand.model.base import Model
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.records.core import Document, Mention
from kbexpand.records.reasons import Reason
from kbexpand.store.view import View

_FACTS = {"counts": counts_fact, "document": document_fact, "geography": geography_fact}
_LEAST_WEIGHT = 0.2
"""A topic that moves the log odds by less is not worth a reader's time."""
_MOST = 3


def add_reasons(
    model: Model, view: View, documents: Sequence[Document], decided: Sequence[Sequence[Linked]]
) -> None:
    """Give each mention of these linked documents its `reasons`. `decided` has their decisions."""
    words = ContextWords(model)
    for document, decisions in zip(documents, decided, strict=True):
        for mention, linked in zip(document.mentions or (), decisions, strict=True):
            stop_if_abandoned()
            assert mention.model_extra is not None
            mention.model_extra["reasons"] = _reasons(model, view, words, document, mention, linked)


def _reasons(
    model: Model, view: View, words: ContextWords, document: Document, mention: Mention, linked: Linked
) -> list[Reason]:
    decision = linked.decision
    if not len(decision.slot.candidates):
        return []
    first = int(decision.probabilities[:-1].argmax()) if decision.winner is None else decision.winner
    contest = Contest(view, document, mention, decision, first, runner_up(decision, first))
    return [
        Reason(id=contest.entity(candidate).id, name=contest.entity(candidate).name, side=side, text=text)
        for candidate, side, text in _claims(model, words, contest)[:_MOST]
    ]


def _claims(model: Model, words: ContextWords, contest: Contest) -> list[Claim]:
    """Return the claims, the weightiest first. For a mention with no link, the objections lead."""
    names = compare_names(contest)
    weights = topic_weights(model, contest)
    if contest.rival is None:  # Beside "none", whatever the name shares with the mention speaks for it.
        weights["name"] = max(weights.get("name", 0), _LEAST_WEIGHT)
    claims = []
    for topic in sorted(weights, key=lambda topic: -abs(weights[topic])):
        if abs(weights[topic]) >= _LEAST_WEIGHT:
            claims += _topic_claims(model, topic, weights[topic] > 0, contest, names, words)
    objection = _objection(contest, names)
    is_opposed = any(claim.candidate == contest.first and claim.side == "against" for claim in claims)
    objections = [Claim(contest.first, "against", objection)] if objection and not is_opposed else []
    if contest.decision.winner is not None:
        return claims[: _MOST - len(objections)] + objections
    if names[contest.first].is_unrelated and objections:
        return objections
    return sorted(objections + claims, key=lambda claim: claim.side == "for")


def _topic_claims(
    model: Model,
    topic: str,
    favours_first: bool,
    contest: Contest,
    names: dict[int, Comparison],
    words: ContextWords,
) -> list[Claim]:
    """Return what is true of the text under this topic, and points the way that the topic weighs."""
    better = contest.first if favours_first else contest.rival
    worse = contest.rival if favours_first else contest.first
    if topic == "columns":
        return column_claims(contest, better, worse)
    if better is None:
        is_labels = topic == "labels"
        return [Claim(contest.first, "against", f"{_labels(contest)} speak against it")] if is_labels else []
    if topic == "name" and worse is not None:
        return name_claims(names, better, worse)
    fact = None
    if topic == "name":
        fact = names[better].agreement()
    elif topic == "labels":
        fact = f"{_labels(contest)} speak for it"
    elif topic == "context":
        fact = words.fact(contest, better, worse)
    elif topic in _FACTS:
        fact = _FACTS[topic](contest, better, worse)
        if fact is None:
            return feature_claims(model, contest, topic, better, worse)
    return [Claim(better, "for", fact)] if fact else []


def _labels(contest: Contest) -> str:
    """Labels also adapt the whole catalogue, so they can move a name that none of them has."""
    is_of_name = contest.decision.slot.is_labelled or contest.view.labels_of(contest.candidates.query.surface)
    return "your labels" if is_of_name else "your labels of other names"


def _objection(contest: Contest, names: dict[int, Comparison]) -> str | None:
    """Return what keeps the first candidate from being certain. One that is not linked always has that."""
    name = names[contest.first]
    difference = name.difference()
    if contest.rival is not None and difference == names[contest.rival].difference():
        difference = None
    if difference or contest.decision.winner is not None:
        return difference
    if contest.rival is not None:
        return "too little sets it apart from the next candidate"
    full_name = contest.entity(contest.first).name
    if not name.is_alias and name.name != full_name:
        return f"its full name is {quoted(full_name)}"
    return "too little else in the text points to it"
