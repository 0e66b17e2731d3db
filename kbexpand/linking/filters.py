"""Linking to only some entities, without giving them the mentions of the others."""

import json
from dataclasses import replace

import numpy as np

from kbexpand.linking.duplicates import is_same
from kbexpand.linking.places.clusters import Linked
from kbexpand.records.core import Entity
from kbexpand.records.options import LinkOptions
from kbexpand.store.rows import unit
from kbexpand.store.shard import Shard
from kbexpand.store.view import StoredEntity, View

_SURE = 2 / 3
"""A mention is of a left-out entity if that is twice as likely as all else. A tie of namesakes is not."""


def filtered(view: View, options: LinkOptions) -> View:
    """Return the view of just the entities that the options' sources and attributes allow."""

    def keep(shard: Shard) -> np.ndarray:
        tests = [shard.with_attribute(name, values) for name, values in options.where.items()]
        return np.all(tests + [shard.with_fact("source", options.sources)] * bool(options.sources), axis=0)

    return view.only(keep) if options.sources or options.where else view


def unless_left_out(linked: Linked, unfiltered: Linked, kept: View) -> Linked:
    """Make a link null if, with no filter, its mention is surely of an entity that the filter leaves out.

    A duplicate of the linked entity, as another source may have, takes nothing from it. Nor does an entity
    that is only like the name take from one that bears it.
    """
    decision = linked.decision
    rival = unfiltered.decision
    if decision.entity is None or rival.entity is None or rival.winner is None:
        return linked
    part, row = rival.slot.candidates.addresses[rival.winner]
    share = float(rival.probabilities[rival.winner])
    if share < _SURE or kept.parts[part].live[row] or _are_same(decision.entity, rival.entity):
        return linked
    if decision.slot.candidates.named[decision.winner] and not rival.slot.candidates.named[rival.winner]:
        return linked
    probabilities = decision.probabilities * (1 - share)
    probabilities[-1] += share
    return Linked(linked.mention, replace(decision, probabilities=probabilities, winner=None))


def _are_same(first: StoredEntity, second: StoredEntity) -> bool:
    """By the rule that warns of duplicates, which asks of a description only whether there is one."""
    fields = json.loads(first.extras or "{}") | json.loads(first.place or "{}")
    entity = Entity(id=first.id, name=first.name, description=first.name * first.described, **fields)
    return is_same(entity, second, float(unit(first.vectors[0]) @ unit(second.vectors[0])))
