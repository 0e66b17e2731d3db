"""Reasons in words. They must be true of the text, whatever the scorer's weights are."""

import json

import pytest
from helpers import document

from kbexpand import Client


def reasons(kb, text, surface=None, candidates=None):
    given = {"candidates": candidates} if candidates else {}
    (linked,) = kb.link([document(text, surface or text, **given)], explain=True)
    return [(reason.side, reason.id, reason.text) for reason in linked.mentions[0].reasons]


def test_namesakes_are_told_apart_by_words_of_the_mentions_own_sentence(sample_kb):
    text = "Its orbit is cratered. They prayed to Mars before the battle."
    assert reasons(sample_kb, text, "Mars", ["Mars (god)", "Mars (planet)"]) == [
        ("for", "Mars (god)", "the text says “prayed” and “battle”")
    ]


def test_twins_are_given_no_difference_that_they_do_not_have(sample_kb):
    sample_kb.register({"id": id_, "name": "Quorvane Works"} for id_ in "ab")
    given = reasons(sample_kb, "Ask Quorvane about the invoice.", "Quorvane", ["a", "b"])
    assert {text for _, _, text in given} <= {"too little sets it apart from the next candidate"}


@pytest.mark.parametrize(
    ("surface", "entity", "objection"),
    [
        (
            "Small cell cancer",
            {"name": "Non-small cell cancer"},
            "its name has “Non”, which the mention lacks",
        ),
        ("Vitamin K", {"name": "Vitamin D"}, "the mention has “K” where its name has “D”"),
        ("Łódź Cup 2019", {"name": "Lodz Cup 2021"}, "the mention has “2019” where its name has “2021”"),
        ("Henry V", {"name": "Henry IV"}, "the mention has “V” where its name has “IV”"),
        ("2.5 kg Brie", {"name": "Cheese", "aliases": ["Brie"]}, "its alias “Brie” lacks “2.5 kg”"),
        ("Wendel", {"name": "Gout"}, "its name has no word of the mention"),
    ],
)
def test_the_words_that_differ_are_quoted_as_they_are_written(sample_kb, surface, entity, objection):
    sample_kb.register([{"id": "e"} | entity])
    assert ("against", "e", objection) in reasons(sample_kb, surface, candidates=["e"])


def test_counts_addresses_and_labels_are_named_where_they_decide(sample_kb):
    town = {"name": "Salem", "location": {"lat": 44, "lon": -100}}
    sample_kb.register(
        [
            {"id": "often", "name": "Orbix", "counts": {"news": {"Orbix": 1200}}},
            {"id": "seldom", "name": "Orbix", "counts": {"news": {"Orbix": 3}}},
            *({"id": state, "attributes": {"state": state}} | town for state in ("Oregon", "Ohio")),
        ]
    )
    counted = ("for", "often", "“Orbix” has been linked to it 1,200 times, against 3")
    assert counted in reasons(sample_kb, "Orbix", candidates=["often", "seldom"])
    addressed = ("for", "Ohio", "it lies in the area that is named beside the mention")
    assert addressed in reasons(sample_kb, "We met in Salem, Ohio.", "Salem")
    sample_kb.teach([document("Ask Orbix.", "Orbix", entity="seldom")])
    assert reasons(sample_kb, "Ask Orbix.", "Orbix")[0] == ("for", "seldom", "your labels speak for it")


def test_a_row_is_told_which_column_differs(sample_kb):
    sample_kb.register(
        {"id": year, "name": "Harvest Cup", "attributes": {"year": year}} for year in (1950, 2021)
    )
    (linked,) = sample_kb.link([document("Harvest Cup", "Harvest Cup", cells={"year": 2021})], explain=True)
    (reason, *_) = linked.mentions[0].reasons
    assert (reason.side, reason.id, reason.text) == ("against", "1950", "its year is “1950”, not “2021”")


def test_the_command_line_and_the_client_give_the_same_reasons(sample_kb, sample_path, served, run, tmp_path):
    asked = document("They prayed to Mars before the battle.", "Mars")
    expected = sample_kb.link([asked], explain=True)[0].mentions[0].reasons
    assert Client(served()).link([asked], explain=True)[0].mentions[0].reasons == expected != []
    (path := tmp_path / "in.jsonl").write_text(json.dumps(asked))
    _, shown, _ = run("link", path, "--kb", sample_path, "--explain", "--format", "text")
    assert f"  Mars: for Mars (god): {expected[0].text}\n" in shown
