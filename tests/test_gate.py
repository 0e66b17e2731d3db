"""A slice of the accuracy gate. Raise a floor when the default model improves, and never lower one."""

import pytest
from helpers import shared_data

from gate.cache import Cache
from gate.tables import Tables

FLOORS = {
    "abt-buy": {"linked": 93, "first": 95, "among candidates": 99},
    "melo-en": {"linked": 61, "first": 62, "among candidates": 90},
}


@pytest.fixture
def cache(tmp_path):
    return Cache(shared_data("catalogues").parent, tmp_path)


@pytest.mark.parametrize("name", FLOORS)
def test_a_catalogue_is_linked_as_well_as_before_and_better_than_by_the_plain_methods(cache, name):
    _, figures = next(Tables(cache, "dev", [name]).catalogues())
    assert {
        figure: 100 * figures[figure]
        for figure, floor in FLOORS[name].items()
        if 100 * figures[figure] < floor
    } == {}
    assert figures["first"] > figures["best plain"]


def test_the_small_cases_are_linked_as_well_as_before(cache):
    assert dict(Tables(cache, "dev", list(FLOORS)).cases())["English"]["right"] >= 0.85
