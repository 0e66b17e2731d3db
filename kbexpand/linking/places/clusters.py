"""Mentions of one place. A cluster takes the link of its longest name."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from kbexpand.linking.decode import Decision, Slot
from kbexpand.linking.detect import Detected
from kbexpand.linking.features.table import COLUMN
from kbexpand.linking.places.site import in_gazetteer, site
from kbexpand.records.core import Mention
from kbexpand.records.mention_types import NOMINALS
from kbexpand.text.names import normalise


@dataclass(frozen=True, eq=False)
class Linked:
    """A mention with its decision and, for a place, its type and its cluster."""

    mention: Mention
    decision: Decision
    """Its own, or that of the name that leads its cluster."""
    type: str | None = None
    cluster: int | None = None


def same_surface(surfaces: Sequence[str]) -> list[int | None]:
    """The paper's rule: each mention's antecedent is the last one that is spelt as it is."""
    last: dict[str, int] = {}
    antecedents = []
    for index, key in enumerate(map(normalise, surfaces)):
        antecedents.append(last.get(key))
        last[key] = index
    return antecedents


def chains(antecedents: Sequence[int | None]) -> list[int]:
    """Each mention's cluster, as the index of its first mention."""
    firsts: list[int] = []
    for index, antecedent in enumerate(antecedents):
        firsts.append(index if antecedent is None else firsts[antecedent])
    return firsts


def in_clusters(detected: Detected, decisions: Sequence[Decision]) -> list[Linked]:
    """Give each mention its leader's decision, unless it has a label, and number the clusters of places."""
    decisions = [_unless_nominal(*pair) for pair in zip(decisions, detected.types, strict=True)]
    order = sorted(range(len(decisions)), key=detected.spans.__getitem__)
    leaders = _leaders(detected, [decision.slot for decision in decisions], order)
    numbers = dict[object, int]()
    linked = {}
    for index in order:
        leader = index if decisions[index].slot.is_labelled else leaders[index]
        decision = decisions[leader]
        kind = detected.types[index]
        place: object = leader
        entity = decision.entity
        if entity:
            of_entity = site(entity).mention_type if entity.is_place else None
            place = entity.id
            kind = of_entity if detected.tentative else kind or of_entity
        elif detected.tentative:  # Unknown places are one if they are spelt alike.
            place = (normalise(decision.slot.candidates.query.surface),)
        cluster = numbers.setdefault(place, len(numbers)) if kind else None
        linked[index] = Linked(detected.mentions[index], decision, kind, cluster)
    return [linked[index] for index in range(len(decisions))]


def _unless_nominal(decision: Decision, kind: str | None) -> Decision:
    """'The park' refers back. It does not name a place that happens to be called Park."""
    slot = decision.slot
    if kind not in NOMINALS or slot.candidates.query.listed is not None or not _is_of_places(slot):
        return decision
    if slot.is_labelled:
        return decision
    return Decision(slot.without_candidates(), np.ones(1))


def _leaders(detected: Detected, slots: list[Slot], order: list[int]) -> list[int]:
    """Follow each mention's antecedent or, lacking one, the same-surface rule.

    Unless the antecedents are trusted, names that no one entity could answer for stay apart.
    """
    antecedents = list(detected.antecedents)
    trusted = detected.trusted
    meanings = list(map(_possible, slots))
    named = [n for n in order if meanings[n] and _is_of_places(slots[n]) and not trusted]
    for n, earlier in zip(
        named, same_surface([slots[n].candidates.query.surface for n in named]), strict=True
    ):
        antecedents[n] = antecedents[n] if earlier is None else named[earlier]
    clusters: dict[int | None, list[int]] = {}
    possible: dict[int, frozenset[str]] = {}  # By a cluster's first mention.
    for n in order:
        cluster = clusters.get(antecedents[n])
        others = possible[cluster[0]] if cluster else frozenset()
        if cluster is None or (meanings[n] and others and meanings[n].isdisjoint(others) and not trusted):
            cluster = []
            others = frozenset()
        cluster.append(n)
        clusters[n] = cluster
        possible[cluster[0]] = (meanings[n] & others) or others or meanings[n]

    def claim(n: int) -> tuple[bool, bool, bool, int]:
        """A name that the knowledge base knows leads before a longer one that it does not."""
        mention = slots[n].mention
        return (
            bool(meanings[n]),
            detected.types[n] not in NOMINALS,
            bool(_addressed(slots[n]).any()),
            mention.end - mention.start,
        )

    leaders = list(range(len(slots)))
    for cluster in map(clusters.__getitem__, possible):
        leader = max(cluster, key=claim)
        for n in cluster:
            if slots[n].candidates.query.listed is None or slots[n].candidates is slots[leader].candidates:
                leaders[n] = leader
    return leaders


def _is_of_places(slot: Slot) -> bool:
    return all(map(in_gazetteer, compress(slot.candidates.entities, slot.candidates.named)))


def _addressed(slot: Slot) -> np.ndarray:
    """The candidates with its name that lie in the area named beside it."""
    return (slot.features[:, COLUMN["address"]] > 0) & slot.candidates.named


def _possible(slot: Slot) -> frozenset[str]:
    marked = addressed if (addressed := _addressed(slot)).any() else slot.candidates.named
    return frozenset(entity.id for entity in compress(slot.candidates.entities, marked))
