"""A decided mention as the caller gets it."""

import json

import numpy as np

from kbexpand.linking.decode import Decision, Slot, paper_logits
from kbexpand.linking.places.clusters import Linked
from kbexpand.linking.revising import Revised
from kbexpand.model.base import Model
from kbexpand.records.core import Link, Mention
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import StoredEntity

_WORTH_LISTING = 0.02
"""A candidate that is only like the mention is listed if it has this share of the best one's score."""


def to_link(entity: StoredEntity, score: float) -> Link:
    return Link(id=entity.id, name=entity.name, score=round(score, 4), **json.loads(entity.place or "{}"))


def answer(linked: Linked, model: Model, options: LinkOptions) -> Mention:
    decision, entities = linked.decision, linked.decision.slot.candidates.entities
    reasons = _reasons(decision.slot, model) if options.explain and entities else None

    def candidate(index: int) -> Link:
        link = to_link(entities[index], float(decision.probabilities[index]))
        if reasons:
            link.explanation = _with_labels(reasons[index], decision, index)
        _include(link, entities[index], options.include)
        return link

    link = None if decision.winner is None else candidate(decision.winner)
    update: dict[str, object] = {"link": link}
    mention = linked.mention.model_copy()
    (extra := mention.model_extra or {}).pop("alternatives", None)  # An earlier run's.
    if linked.type:  # Fields of the user's own stay as they are.
        update |= {"type": linked.type, "cluster": linked.cluster} | extra
    if options.top_k:
        odds, named = decision.probabilities[:-1], decision.slot.candidates.named
        ranked = [
            n for n in np.argsort(-odds, kind="stable") if named[n] or odds[n] >= _WORTH_LISTING * odds.max()
        ]
        update["alternatives"] = [candidate(index) for index in ranked[: options.top_k]]
    return mention.model_copy(update=update)


def _include(link: Link, entity: StoredEntity, names: list[str]) -> None:
    extras = json.loads(entity.extras) if names and entity.extras else {"attributes": {}, "same_as": []}
    if "same_as" in names:
        link.same_as = extras["same_as"]
    if set(names) - {"same_as"}:
        wanted = set(map(str.casefold, names))
        link.attributes = {
            name: value for name, value in extras["attributes"].items() if name.casefold() in wanted
        }


def _with_labels(terms: dict[str, float], decision: Decision, index: int) -> dict[str, float]:
    """With how far the labels that apply moved this candidate's log odds."""
    if not isinstance(decision, Revised) or decision.scored is None:
        return terms
    shares = np.clip([decision.scored[index], decision.probabilities[index]], 1e-4, 1 - 1e-4)
    before, after = np.log(shares / (1 - shares)).tolist()
    return dict(sorted({**terms, "labels": round(after - before, 3)}.items(), key=lambda term: -abs(term[1])))


def _reasons(slot: Slot, model: Model) -> list[dict[str, float]]:
    """For each candidate, the terms that sum to its logit, largest first."""
    if model.config.method.scorer:
        names = [*model.scorer.features, "base"]
        terms = model.scorer.contributions(slot.features).tolist()
    else:
        names, terms = ["mention"], paper_logits(model, slot)[:, None].tolist()
    ranked = (sorted(zip(names, row, strict=True), key=lambda term: -abs(term[1])) for row in terms)
    return [{name: round(term, 3) for name, term in row if round(term, 3)} for row in ranked]
