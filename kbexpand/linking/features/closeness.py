"""The features that compare where a candidate lies with where the document's other places may lie."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kbexpand.linking.features.pairs import Columns
from kbexpand.linking.places.site import COUNTRY, COUNTY, REGION, SPOT, TOWN, coordinates, kilometres, site
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.text.names import normalise

_NEIGHBOURS, _RIVALS = 25, 20
"""The names on each side of one that it is compared with, and the likeliest candidates of each."""
_SCALES = {"1km": 1.0, "60km": 60.0, "400km": 400.0}
_WITHIN_TOWN, _WITHIN_REGION, _FAR = 2.0, 120.0, 3000.0
"""The kilometres that stand in where a place has no location, or is too wide to have one."""
_SURPRISE = 30.0
"""How much likelier two places of one text are to be close than two places at random."""


class _Places(NamedTuple):
    points: np.ndarray
    levels: np.ndarray
    addresses: np.ndarray
    """[places, levels]: a number for each part, or 0."""
    ids: np.ndarray


def closeness_features(retrieved: Sequence[Candidates], guesses: Sequence[np.ndarray]) -> Iterator[Columns]:
    """`retrieved` come in the order of the text, and `guesses` has each one's probabilities."""
    numbers, keys = {"": 0}, [normalise(candidates.query.surface) for candidates in retrieved]
    places, rivals, odds, are_places = [], [], [], []
    for candidates, guess in zip(retrieved, guesses, strict=True):
        sites = [site(entity) for entity in candidates.entities]
        are_places.append(np.array([entity.is_place for entity in candidates.entities]))
        addresses = [[numbers.setdefault(part, len(numbers)) for part in s.address] for s in sites]
        ids = [numbers.setdefault(f"\0{entity.id}", len(numbers)) for entity in candidates.entities]
        levels = [s.level for s in sites]
        places.append(_Places(coordinates(candidates.entities), *map(np.array, (levels, addresses, ids))))
        # The root flattens a guess, so that a small town that looks unlikely alone can still give support.
        belief = np.sqrt(guess[:-1]) / np.sqrt(guess).sum() * are_places[-1]
        kept = np.argsort(-belief, kind="stable")[:_RIVALS]
        rivals.append(_Places(*(field[kept] for field in places[-1])))
        odds.append(belief[kept])
    for index, key in enumerate(keys):
        near = range(max(0, index - _NEIGHBOURS), min(len(keys), index + _NEIGHBOURS + 1))
        if not (others := list({keys[n]: n for n in near if keys[n] != key}.values())):
            yield {}
            continue
        joined = _Places(*map(np.concatenate, zip(*(rivals[n] for n in others), strict=True)))
        starts = np.cumsum([0, *(len(odds[n]) for n in others[:-1])])
        weights, steps = np.concatenate([odds[n] for n in others]), np.abs(np.array(others) - index)
        found = _compare(places[index], joined, weights, starts, steps)
        yield {name: values * are_places[index] for name, values in found.items()}


def _compare(
    own: _Places, others: _Places, odds: np.ndarray, starts: np.ndarray, steps: np.ndarray
) -> Columns:
    """`others` are the candidates of several names, which begin at `starts` and stand `steps` names away."""
    first, second = own.addresses[:, None], others.addresses[None]
    equal, differ = (first == second) & (first > 0), (first != second) & (first > 0) & (second > 0)
    same = equal & ~np.logical_or.accumulate(differ, axis=2)  # Two countries have a state called Amazonas.
    levels, other_levels = own.levels[:, None], others.levels[None]
    wider = np.minimum(levels, other_levels)
    nested = np.take_along_axis(same, wider.clip(max=TOWN)[..., None], axis=2)[..., 0]
    nested &= levels != other_levels
    away, guessed = kilometres(own.points, others.points), np.where(same[..., REGION], _WITHIN_REGION, _FAR)
    away = np.where(np.isnan(away) | (wider <= REGION), guessed, away)
    in_town = nested & (wider >= COUNTY) & (np.maximum(levels, other_levels) == SPOT)
    away = np.where(in_town, away.clip(max=_WITHIN_TOWN), away)
    odds = odds * (own.ids[:, None] != others.ids)

    def by_name(holds: np.ndarray) -> np.ndarray:
        return np.add.reduceat(holds * odds, starts, axis=1)

    located = by_name(other_levels > COUNTRY).sum(axis=1)
    found = {
        "in_country": by_name(nested & (other_levels == COUNTRY)).max(axis=1),
        "in_named_area": by_name(nested & (other_levels < levels) & (other_levels > COUNTRY)).max(axis=1),
        "holds_others": by_name(nested & (levels < other_levels)).max(axis=1),
        "same_country": by_name(same[..., COUNTRY]).sum(axis=1) / (odds.sum(axis=1) + 1),
        "near_next": by_name(np.exp(-away / _SCALES["60km"])) @ (0.5**steps),
    }
    nearness = {name: 1 / (1 + (away / scale) ** 2) for name, scale in _SCALES.items()}
    for name, near in (nearness | {"region": same[..., REGION]}).items():
        each = by_name(near)
        found[f"share_{name}"] = each.sum(axis=1) / (located + 1)
        found[f"support_{name}"] = np.log1p(np.log1p(_SURPRISE * each).sum(axis=1))
    alone = np.log1p(located) * np.exp(-3 * by_name(nearness["60km"]).sum(axis=1))
    return found | {"stray_spot": alone * (own.levels == SPOT), "stray": alone * (own.levels > REGION)}
