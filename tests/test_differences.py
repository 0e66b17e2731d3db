"""Aligning a mention with a name, and what the shipped model makes of the words that are left."""

import numpy as np
import pytest
from helpers import quick
from hypothesis import given
from hypothesis import strategies as st

from kbexpand.linking.features.alignment import Match, WordAlignment
from kbexpand.linking.features.differences import difference_costs
from kbexpand.model.scorer.network import Scorer
from kbexpand.text.lexicon import lexicon_of

NAMES = st.text("abn 1-,(É東", max_size=20)


@pytest.fixture(scope="module")
def cost():
    model = Scorer.default().differences

    def of_pairs(mentions, names):
        alignment = WordAlignment(mentions, names)
        of_mentions, of_names = difference_costs(model, alignment, lexicon_of("en"))
        return alignment.mention.by_pair.sum(of_mentions) + alignment.name.by_pair.sum(of_names)

    return of_pairs


@pytest.mark.parametrize(
    ("mention", "name", "matches"),
    [
        ("Courts, Municipal", "municipal court", [Match.SAME, Match.SAME]),
        ("J. Muni. Ct.", "Jasper Municipal Court", [Match.SHORTENED] * 3),
        ("harbour 12", "harbor 13", [Match.RESPELT, Match.NONE]),
        ("Apfelkuchen", "Kuchen", [Match.PART]),
        ("old water mill", "Watermill", [Match.NONE, Match.SAME, Match.SAME]),
        ("Saltmarsh", "salt marsh", [Match.SAME]),
        ("Gate 1 2", "Gate 12", [Match.SAME, Match.NONE, Match.NONE]),
        ("Freezer -80 C", "freezer (−80) c", [Match.SAME] * 3),
        ("Offset +4", "Offset -4", [Match.SAME, Match.NONE]),
        ("Lot 3-4 - 5", "Lot 3 4 5", [Match.SAME] * 4),
        ("Anna Ann", "Anna", [Match.SAME, Match.NONE]),
    ],
)
def test_each_word_of_a_mention_gets_its_closest_match(mention, name, matches):
    assert WordAlignment([mention], [name]).mention.match.tolist() == matches


@pytest.mark.parametrize(
    ("name", "same", "other"),
    [
        ("Upper Mill Lane", "Upper Mill Ln.", "Lower Mill Lane"),
        ("Robert Hale", "R. Hale", "T. Hale"),
        ("Robert Hale", "Dr. Robert Hale", "Thomas Hale"),
        ("Kestrel Engineering", "Kestrel Enginering Ltd", "Kestrel Insurance"),
        ("Budget Act 2004", "The Budget Act of 2004", "Budget Act 2005"),
    ],
)
def test_a_substituted_word_costs_more_than_a_shortened_or_harmless_one(cost, name, same, other):
    exact, harmless, substituted = cost([name, same, other], [name] * 3)
    assert exact == 0
    assert harmless + 1 < substituted


@quick
@given(st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=5))
def test_a_pair_costs_the_same_alone_as_among_others_and_never_less_than_nothing(cost, pairs):
    together = cost(*zip(*pairs, strict=True))
    alone = np.concatenate([cost([mention], [name]) for mention, name in pairs])
    assert together == pytest.approx(alone, abs=1e-5)
    assert together.min() >= 0
