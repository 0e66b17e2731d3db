"""A decided mention as the caller gets it."""

import json

import numpy as np

from kbexpand.linking.decode import Decision, Slot, log_odds, paper_logits
from kbexpand.linking.features.table import columns_of
from kbexpand.linking.places.clusters import Linked
from kbexpand.linking.score import odds
from kbexpand.model.base import Model
from kbexpand.records.core import Link, Mention
from kbexpand.records.options import LinkOptions
from kbexpand.records.reasons import reasons_of
from kbexpand.store.view import StoredEntity

_WORTH_LISTING = 0.02
"""A candidate that is only like the mention is listed if it has this share of the best one's score."""


def to_link(entity: StoredEntity, score: float) -> Link:
    """Return the link to an entity, as users see it."""
    return Link(id=entity.id, name=entity.name, score=round(score, 4), **json.loads(entity.place or "{}"))


def answer(linked: Linked, model: Model, options: LinkOptions) -> Mention:
    """Return a copy of the mention with its link, and with all else that the options ask for."""
    decision = linked.decision
    entities = linked.decision.slot.candidates.entities
    reasons = _reasons(decision.slot, model) if options.explain and entities else None

    def candidate(index: int) -> Link:
        link = to_link(entities[index], float(decision.probabilities[index]))
        if reasons:
            link.explanation = reasons[index]
        if decision.slot.candidates.columns:
            link.columns = decision.slot.candidates.columns.agreements(index)
        _include(link, entities[index], options.include)
        return link

    link = None if decision.winner is None else candidate(decision.winner)
    update: dict[str, object] = {"link": link}
    mention = linked.mention.model_copy()
    extra = mention.model_extra or {}
    extra.pop("alternatives", None)  # An earlier run's.
    if reasons_of(mention):  # Likewise.
        del extra["reasons"]
    if linked.type:  # Fields of the user's own stay as they are.
        update |= {"type": linked.type, "cluster": linked.cluster} | extra
    if options.top_k:
        update["alternatives"] = [candidate(index) for index in _worth_listing(decision)[: options.top_k]]
    return mention.model_copy(update=update)


def _worth_listing(decision: Decision) -> list[int]:
    """Return the likeliest first. One that a label has ruled out stays, so that a slip can be taken back."""
    shares = decision.probabilities[:-1]
    scored = shares if decision.scored is None else decision.scored[:-1]
    is_listed = decision.slot.candidates.named | bool(decision.slot.candidates.columns)
    for each in (shares, scored):
        is_listed |= each >= _WORTH_LISTING * each.max(initial=0)
    order = np.lexsort((-scored, -shares.round(4)))
    return order[is_listed[order]].tolist()


def _include(link: Link, entity: StoredEntity, names: list[str]) -> None:
    extras = json.loads(entity.extras) if names and entity.extras else {"attributes": {}, "same_as": []}
    if "same_as" in names:
        link.same_as = extras["same_as"]
    if set(names) - {"same_as"}:
        wanted = set(map(str.casefold, names))
        link.attributes = {
            name: value for name, value in extras["attributes"].items() if name.casefold() in wanted
        }


def _reasons(slot: Slot, model: Model) -> list[dict[str, float]]:
    """For each candidate, the terms that sum to its logit, largest first."""
    if model.config.method.scorer:
        names = [*model.scorer.features, "base"]
        (scored,) = odds(model.scorer, [slot.features])
        added = model.scorer.contributions(slot.features[:, columns_of(model.scorer.features)])
        terms = np.column_stack([added, log_odds(scored) - added.sum(axis=1)]).tolist()
    else:
        names = ["mention"]
        terms = paper_logits(model, slot)[:, None].tolist()
    if slot.candidates.columns and model.config.method.scorer:
        names.append("columns")
        moved = log_odds(slot.candidates.columns.probabilities(scored)) - log_odds(scored)
        terms = np.column_stack([terms, moved]).tolist()
    if slot.doubt:
        names.append("span")
        terms = [[*row, slot.doubt] for row in terms]
    if slot.evidence is not None:
        names.append("labels")
        terms = np.column_stack([terms, slot.evidence]).tolist()
    ranked = (sorted(zip(names, row, strict=True), key=lambda term: -abs(term[1])) for row in terms)
    return [{name: round(term, 3) for name, term in row if round(term, 3)} for row in ranked]
