"""What holds of the scorer whatever its weights are, and of the features that it reads."""

import numpy as np
import pytest
import torch

from kbexpand.linking.features.registry import Group
from kbexpand.linking.features.table import COLUMN, FEATURES
from kbexpand.linking.score import odds
from kbexpand.model.scorer.monotone import DOWN, FREE, UP
from kbexpand.model.scorer.network import Scorer

DIRECTIONS = {name: feature.direction for name, feature in FEATURES.items()}


def random_scorer():
    torch.manual_seed(0)
    scorer = Scorer(DIRECTIONS, members=2)
    for weight in scorer.members.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    return scorer


def random_tables(count):
    random = np.random.default_rng(0)
    return [random.random((random.integers(1, 6), len(FEATURES)), np.float32) for _ in range(count)]


def test_the_default_reads_every_feature_in_its_declared_direction():
    scorer = Scorer.default()
    assert dict(zip(scorer.features, scorer.directions.tolist(), strict=True)) == DIRECTIONS


@pytest.mark.parametrize("make", [Scorer.default, random_scorer])
def test_a_better_value_of_a_feature_never_lowers_a_score(make):
    scorer = make()
    tables = random_tables(30)
    before = np.array([probabilities[0] for probabilities in odds(scorer, tables)])
    rises = []
    for name in (name for name in FEATURES if DIRECTIONS[name] != FREE):
        better = [table.copy() for table in tables]
        for table in better:
            table[0, COLUMN[name]] += 0.5 * DIRECTIONS[name]
        rises.append(np.array([probabilities[0] for probabilities in odds(scorer, better)]) - before)
    assert np.min(rises) > -1e-6
    assert np.max(rises) > 0.01


def test_a_mention_has_probabilities_that_sum_to_one_and_ignore_its_batch():
    scorer = random_scorer()
    tables = random_tables(20)
    for table, in_batch in zip(tables, odds(scorer, tables), strict=True):
        assert in_batch.sum() == pytest.approx(1, abs=1e-5)
        assert in_batch == pytest.approx(odds(scorer, [table])[0], abs=1e-5)


def test_twins_share_the_probability_that_one_would_have():
    (table,) = random_tables(1)
    (probabilities,) = odds(Scorer.default(), [table[[0, 0]]])
    assert probabilities[0] == probabilities[1] <= 0.5


def test_a_feature_adds_to_an_explanation_in_its_direction_and_nothing_where_it_is_zero():
    table = np.concatenate(random_tables(3))
    table[:, COLUMN["acronym"]] = 0
    added = random_scorer().contributions(table)
    assert not added[:, COLUMN["acronym"]].any()
    assert (added[:, COLUMN["spelling"]] > 0).all()
    assert (added[:, COLUMN["other_number"]] < 0).all()


def test_a_feature_is_declared_once_with_its_direction_and_its_words():
    group = Group("name")

    @group.feature(UP)
    def long_name(names):
        """Its name is long.

        More words follow.
        """
        return np.array(list(map(len, names)))

    assert group.features == {"long_name": ("name", UP, "its name is long")}
    assert group.columns(["Io", "Vega"])["long_name"].tolist() == [2, 4]
    assert FEATURES["other_number"] == ("name", DOWN, "its name lacks a number of the mention")
