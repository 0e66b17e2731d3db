"""A slice of the accuracy benchmarks. Raise a floor when the default model improves, and never lower one."""

import numpy as np
import pytest
from helpers import shared_data

from left_out import catalogue_figures
from recipes.knowledge_bases import Cache
from recipes.prepare import ONLY_SCORED
from standard_sets.cases import judged_cases

pytestmark = pytest.mark.slow

FLOORS = {
    "autofj-sport-teams": {"first": 64, "f1": 59},
    "oaei-anatomy": {"first": 87, "f1": 64},
}
MOST_ABSENT = {"autofj-sport-teams": 30, "oaei-anatomy": 51}


@pytest.mark.parametrize("name", FLOORS)
def test_a_catalogue_that_the_scorer_never_saw_is_linked_as_well_as_before(tmp_path, name):
    cache = Cache(shared_data("catalogues").parent, tmp_path)
    assert cache.catalogues[name]["family"] in ONLY_SCORED
    engine = cache.open(name)
    snapshot = engine.store.snapshot()
    figures = catalogue_figures(cache, name, "dev", engine.installed.model(snapshot), snapshot)
    for figure, floor in FLOORS[name].items():
        assert figures[figure] >= floor, figure
    assert figures["absent"] < MOST_ABSENT[name]


def test_the_small_cases_are_linked_as_well_as_before():
    judged = judged_cases(shared_data("cases.jsonl"), multilingual=False)
    assert np.mean([right for _, _, right in judged]) >= 0.85
