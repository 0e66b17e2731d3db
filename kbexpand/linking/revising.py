"""Revising the scorer's decisions by the labels that apply to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kbexpand.linking.decode import Decision, Slot, is_linked
from kbexpand.linking.detect import Detected
from kbexpand.linking.memory import Recalled
from kbexpand.linking.places.clusters import Linked, in_clusters
from kbexpand.model.base import Model
from kbexpand.records.options import LinkOptions
from kbexpand.store.name_index import NameMatch
from kbexpand.store.view import Address, View


@dataclass(frozen=True, eq=False)
class Revised(Decision):
    scored: np.ndarray | None = None
    """The probabilities that the scorer gave."""


def with_labels(
    model: Model,
    view: View,
    detected: Detected,
    decisions: Sequence[Decision],
    recalled: Sequence[Recalled],
    options: LinkOptions,
) -> list[Linked]:
    """The mentions in their clusters. One that a label decides does not take its cluster's link."""
    revised = [_revised(model, view, *pair, options) for pair in zip(decisions, recalled, strict=True)]
    linked = in_clusters(detected, revised)
    for number, (each, own) in enumerate(zip(linked, revised, strict=True)):
        if isinstance(own, Revised):
            same = (each.decision.entity and each.decision.entity.id) == (own.entity and own.entity.id)
            linked[number] = replace(each, decision=own) if same else Linked(each.mention, own)
    return linked


def is_refused(linked: Linked, recalled: Recalled, view: View) -> bool:
    """Whether a found span is to go.

    A label that applies here may say so. Otherwise it goes if its surface is ignored and names no entity.
    """
    decision, candidates = linked.decision, linked.decision.slot.candidates
    if recalled.is_name is not None and decision.probabilities[-1] >= 0.5:
        return not recalled.is_name
    if not recalled.refused or view.name_matches(candidates.query.surface):
        return False
    return decision.winner is None or not candidates.named[decision.winner]


def _revised(
    model: Model, view: View, decision: Decision, recalled: Recalled, options: LinkOptions
) -> Decision:
    """A mention's own `candidates` still restrict it."""
    slot, scored = decision.slot, decision.probabilities
    missing = [a for a in recalled.weights if a is not None and a not in slot.candidates.addresses]
    if missing and slot.candidates.query.listed is None:
        slot, scored = _with_candidates(view, slot, missing), np.insert(scored, -1, np.zeros(len(missing)))
    answers = [*slot.candidates.addresses, None]
    weights = np.array([recalled.weights.get(answer, 0.0) for answer in answers])
    factors = np.array([recalled.factors.get(answer, 1.0) for answer in answers])
    if not weights.any() and factors.max() == 1:
        return decision
    is_open = np.array([answer is None or answer in recalled.newcomers for answer in answers])
    if scored[:-1][is_open[:-1]].any():
        # A null label speaks for "none" and for the newcomers alike. The scorer decides among those.
        null_weight = weights[-1]
        weights[-1] = 0
        weights += null_weight * is_open * scored / scored[is_open].sum()
        factors[is_open] = np.maximum(factors[is_open], factors[-1])
    tipped = scored * factors / (scored @ factors)
    probabilities = weights if recalled.taught else (tipped + weights) / (1 + weights.sum())
    is_taught_null = recalled.taught and probabilities[-1] == 1
    links = not is_taught_null and is_linked(model, probabilities, options)
    winner = int(probabilities[:-1].argmax()) if links else None
    return Revised(slot, probabilities, winner, scored)


def _with_candidates(view: View, slot: Slot, addresses: list[Address]) -> Slot:
    """Where a name has very many bearers, retrieval may have left a label's entity out."""
    own, more = slot.candidates, len(addresses)
    stored = view.stored(addresses)
    candidates = replace(
        own,
        addresses=own.addresses + addresses,
        entities=own.entities + [stored[address] for address in addresses],
        matches=own.matches + [NameMatch()] * more,
        found_by={name: np.pad(found, (0, more)) for name, found in own.found_by.items()},
        forms=own.forms + [None] * more,
    )
    return replace(slot, candidates=candidates, features=np.pad(slot.features, ((0, more), (0, 0))))
