"""The features that compare where a candidate lies with where the document's other places may lie."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from kbexpand.linking.features.pairs import Runs
from kbexpand.linking.features.registry import Column, Columns, Group
from kbexpand.linking.places.site import COUNTRY, COUNTY, REGION, SPOT, TOWN, coordinates, kilometres, site
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.model.scorer.monotone import DOWN, UP
from kbexpand.text.names import normalise

_NEIGHBOURS = 25
"""The names on each side of one that it is compared with."""
_RIVALS = 20
"""The likeliest candidates of each of those."""
_WITHIN_TOWN = 2.0
_WITHIN_REGION = 120.0
_FAR = 3000.0
"""The kilometres that stand in where a place has no location, or is too wide to have one."""
_SURPRISE = 30.0
"""How much likelier two places of one text are to be close than two places at random."""


class _Sites(NamedTuple):
    """Some candidates."""

    points: np.ndarray
    levels: np.ndarray
    addresses: np.ndarray
    """[candidates, levels]: a number for each part, or 0."""
    ids: np.ndarray
    are_places: np.ndarray
    beliefs: np.ndarray

    @classmethod
    def of(cls, candidates: Candidates, guess: np.ndarray, numbers: dict[str, int]) -> Self:
        """`numbers` has the parts of addresses and the ids so far, and grows."""
        sites = [site(entity) for entity in candidates.entities]
        addresses = [[numbers.setdefault(part, len(numbers)) for part in each.address] for each in sites]
        ids = [numbers.setdefault(f"\0{entity.id}", len(numbers)) for entity in candidates.entities]
        are_places = np.array([entity.is_place for entity in candidates.entities])
        # The root flattens a guess, so that a small town that looks unlikely alone can still give support.
        beliefs = np.sqrt(guess[:-1]) / np.sqrt(guess).sum() * are_places
        levels = np.array([each.level for each in sites])
        points = coordinates(candidates.entities)
        return cls(points, levels, np.array(addresses), np.array(ids), are_places, beliefs)

    def likeliest(self) -> "_Sites":
        kept = np.argsort(-self.beliefs, kind="stable")[:_RIVALS]
        return _Sites(*(field[kept] for field in self))


class Neighbours:
    """One name's candidates beside those of the names around it. Its arrays are [candidates, others]."""

    def __init__(self, sites: _Sites, of_names: Sequence[_Sites]) -> None:
        others = _Sites(*map(np.concatenate, zip(*of_names, strict=True)))
        self._by_name = Runs(np.array([len(each.ids) for each in of_names]))
        self._beliefs = others.beliefs * (sites.ids[:, None] != others.ids)
        self.levels = sites.levels[:, None]
        self.other_levels = others.levels[None]

        parts = sites.addresses[:, None]
        other_parts = others.addresses[None]
        differ = (parts != other_parts) & (parts > 0) & (other_parts > 0)
        # Two countries have a state called Amazonas.
        self.same_part = (parts == other_parts) & (parts > 0) & ~np.logical_or.accumulate(differ, axis=2)
        wider = np.minimum(self.levels, self.other_levels)
        in_wider = np.take_along_axis(self.same_part, wider.clip(max=TOWN)[..., None], axis=2)[..., 0]
        self.nested = in_wider & (self.levels != self.other_levels)

        measured = kilometres(sites.points, others.points)
        guessed = np.where(self.same_part[..., REGION], _WITHIN_REGION, _FAR)
        away = np.where(np.isnan(measured) | (wider <= REGION), guessed, measured)
        in_town = self.nested & (wider >= COUNTY) & (np.maximum(self.levels, self.other_levels) == SPOT)
        self.away = np.where(in_town, away.clip(max=_WITHIN_TOWN), away)

    def chances(self, holds: np.ndarray) -> np.ndarray:
        """Return [candidates, names]: how likely it is that this holds of what each other name means."""
        return np.add.reduceat(holds * self._beliefs, self._by_name.firsts, axis=1)

    def within(self, scale: float) -> np.ndarray:
        """Return the `chances` of lying within about so many kilometres."""
        return self.chances(1 / (1 + (self.away / scale) ** 2))

    @cached_property
    def located(self) -> np.ndarray:
        """[candidates]: how many of the other names are likely to be places smaller than a country."""
        return self.chances(self.other_levels > COUNTRY).sum(axis=1)


CLOSENESS = Group[Neighbours]("geography")
feature = CLOSENESS.feature


def closeness_features(retrieved: Sequence[Candidates], guesses: Sequence[np.ndarray]) -> Iterator[Columns]:
    """Yield the features of each query. They come in the order of the text, with their probabilities."""
    numbers = {"": 0}
    names = [normalise(candidates.query.surface) for candidates in retrieved]
    sites = [_Sites.of(each, guess, numbers) for each, guess in zip(retrieved, guesses, strict=True)]
    likeliest = [each.likeliest() for each in sites]
    for index, name in enumerate(names):
        near = range(max(0, index - _NEIGHBOURS), min(len(names), index + _NEIGHBOURS + 1))
        others = list({names[other]: other for other in near if names[other] != name}.values())
        columns = {}
        if others:
            columns = CLOSENESS.columns(Neighbours(sites[index], [likeliest[n] for n in others]))
        yield {feature: values * sites[index].are_places for feature, values in columns.items()}


def _support(chances: np.ndarray) -> Column:
    return np.log1p(np.log1p(_SURPRISE * chances).sum(axis=1))


@feature(UP)
def support_1km(neighbours: Neighbours) -> Column:
    """Other places of the text may lie within walking distance."""
    return _support(neighbours.within(1))


@feature(UP)
def support_60km(neighbours: Neighbours) -> Column:
    """Other places of the text may lie near it."""
    return _support(neighbours.within(60))


@feature(UP)
def support_region(neighbours: Neighbours) -> Column:
    """Other places of the text may lie in its region."""
    return _support(neighbours.chances(neighbours.same_part[..., REGION]))


@feature(UP)
def share_near(neighbours: Neighbours) -> Column:
    """Most other places of the text lie near it."""
    in_region = neighbours.chances(neighbours.same_part[..., REGION])
    near = (neighbours.within(1) + neighbours.within(60) + in_region) / 3
    return near.sum(axis=1) / (neighbours.located + 1)


@feature(UP)
def in_named_area(neighbours: Neighbours) -> Column:
    """It lies in an area that the text names."""
    return neighbours.chances(neighbours.nested & (neighbours.other_levels < neighbours.levels)).max(axis=1)


@feature(UP)
def holds_others(neighbours: Neighbours) -> Column:
    """Another place of the text lies in it."""
    return neighbours.chances(neighbours.nested & (neighbours.levels < neighbours.other_levels)).max(axis=1)


@feature(DOWN)
def stray(neighbours: Neighbours) -> Column:
    """The text has many places, and none is near it."""
    alone = np.log1p(neighbours.located) * np.exp(-3 * neighbours.within(60).sum(axis=1))
    return alone * (neighbours.levels[:, 0] > REGION)
