import math

import pytest
from helpers import document

from kbexpand import InputError
from kbexpand.kb.writer import Writer
from kbexpand.model.scorer.network import Scorer
from kbexpand.records.core import Entity

TEXT = document("The Orion flew well.", "Orion")
ORIONS = [
    {"id": "ship", "name": "Orion", "attributes": {"kind": "Craft", "seats": 4}, "same_as": ["wikidata:Q1"]},
    {"id": "plane", "name": "Orion", "attributes": {"kind": ["craft", "old"], "armed": True}},
]


@pytest.fixture
def kb(sample_kb):
    sample_kb.register(ORIONS)
    Writer(sample_kb._engine.store, sample_kb._engine.installed, "sky").put(
        [Entity(id="stars", name="Orion")]
    )
    return sample_kb


def mention(kb, text=TEXT, **options):
    return kb.link([text], **options)[0].mentions[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"ship", "plane", "stars"}),
        ({"sources": ["sky"]}, {"stars"}),
        ({"sources": "sky", "where": {"kind": "craft"}}, set()),
        ({"where": {"kind": "craft"}}, {"ship", "plane"}),
        ({"where": {"kind": "craft", "seats": "4"}}, {"ship"}),
        ({"where": {"seats": [3, 4.0]}}, {"ship"}),
        ({"where": {"armed": "True"}}, {"plane"}),
    ],
)
@pytest.mark.parametrize("given", [{}, {"candidates": ["ship", "plane", "stars"]}])
def test_filters_restrict_the_candidates(kb, options, expected, given):
    found = mention(kb, document(TEXT["text"], "Orion", **given), top_k=9, **options)
    assert {link.id for link in found.alternatives} == expected
    assert (found.link and found.link.id) in (expected or {None})


def test_alternatives_are_ranked_and_outlive_the_minimum_score(kb):
    found = mention(kb, top_k=2)
    assert [found.link, True] == [found.alternatives[0], found.link.score >= found.alternatives[1].score]
    assert mention(kb, min_score=found.link.score).link == found.link
    refused = mention(kb, min_score=found.link.score + 0.01, top_k=2)
    assert (refused.link, refused.alternatives) == (None, found.alternatives)


def test_by_default_no_link_scores_below_the_models_threshold_and_min_score_replaces_that(kb):
    kb.register({"id": f"twin{n}", "name": "Tarvane"} for n in range(5))
    tie = document("We asked about Tarvane.", "Tarvane")
    unsure = mention(kb, tie, top_k=5)
    assert sum(link.score for link in unsure.alternatives) > 0.5  # So "none" is not the likeliest answer.
    assert unsure.link is None and unsure.alternatives[0].score < Scorer.default().threshold
    assert mention(kb, tie, min_score=0.05).link == unsure.alternatives[0]


def test_a_link_carries_only_what_was_asked_for(kb):
    only = {"where": {"seats": 4}}
    assert mention(kb, **only).link.model_dump().keys() == {"id", "name", "score", "location", "members"}
    link = mention(kb, include=["seats", "colour", "same_as"], **only).link
    assert (link.attributes, link.same_as) == ({"seats": 4}, ["wikidata:Q1"])


def test_an_explanation_sums_to_the_log_odds_against_none(kb):
    links = mention(kb, top_k=9, explain=True).alternatives
    odds = [math.exp(sum(link.explanation.values())) for link in links]
    assert [link.score for link in links] == pytest.approx([o / (1 + sum(odds)) for o in odds], abs=0.01)


def test_always_link_takes_the_likeliest_candidate_however_unlikely(kb):
    stranger = document("We wrote to Helga Lindqvist about the invoice.", "Helga Lindqvist")
    assert mention(kb, stranger).link is None
    forced = mention(kb, stranger, always_link=True, top_k=1)
    assert forced.link == forced.alternatives[0] and forced.link.score < 0.5
    assert mention(kb, stranger, always_link=True, min_score=0.5).link is None
    assert mention(kb, document("Orion", "Orion", candidates=[]), always_link=True).link is None


def test_linking_a_linked_document_again_drops_its_old_alternatives(kb):
    (linked,) = kb.link([TEXT], top_k=3)
    kb.delete("ship")
    assert "alternatives" not in kb.link([linked])[0].mentions[0].model_dump()
    assert "ship" not in [link.id for link in kb.link([linked], top_k=3)[0].mentions[0].alternatives]
    assert "ship" in [link.id for link in linked.mentions[0].alternatives]


@pytest.mark.parametrize("options", [{"min_score": 80}, {"top_k": -1}, {"where": "kind"}, {"sources": [""]}])
def test_a_bad_option_is_named(empty_kb, options):
    with pytest.raises(InputError, match=next(iter(options))):
        empty_kb.link([TEXT], **options)
