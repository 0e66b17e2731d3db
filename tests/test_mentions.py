"""Proposing the spans of raw text, deciding them together with their links, and the user's rules for that."""

import csv

import numpy as np
import pytest
import torch
from helpers import document, quick
from hypothesis import given
from hypothesis import strategies as st

from kbexpand import KnowledgeBase
from kbexpand.linking import decode
from kbexpand.linking.mentions.overlaps import Overlaps
from kbexpand.model.batch import without_overlaps
from kbexpand.model.hub import MULTILINGUAL_BASE
from kbexpand.model.scorer.mentions import MENTION_FEATURES, MentionModel

SPANS = st.lists(st.tuples(st.integers(0, 12), st.integers(1, 5)), min_size=1, max_size=8).map(
    lambda pairs: sorted({(start, start + length) for start, length in pairs})
)
CATALOGUE = [
    {"id": "mouse", "name": "Mouse", "description": "A small rodent."},
    {"id": "goose", "name": "Goose", "description": "A large water bird."},
    {"id": "upper", "name": "Upper Austria", "description": "A state of Austria."},
    {"id": "lower", "name": "Lower Austria", "description": "A state of Austria."},
    {"id": "it", "name": "It", "description": "A horror novel."},
    {"id": "target", "name": "Target", "description": "A chain of discount stores."},
    {"id": "valve", "name": "Relief valve", "aliases": ["V2041.007"]},
]


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    kb = KnowledgeBase.create(tmp_path_factory.mktemp("mentions") / "kb")
    kb.register(CATALOGUE)
    return kb


def links(kb, text, **options):
    (linked,) = kb.link([{"text": text}], **options)
    return [(text[m.start : m.end], m.link.id) for m in linked.mentions if m.link]


@quick
@given(SPANS)
def test_overlaps_are_those_of_comparing_every_two_spans(spans):
    values = np.arange(1.0, len(spans) + 1)
    expected = [
        max(
            (v for b, v in zip(spans, values, strict=True) if a != b and a[0] < b[1] and b[0] < a[1]),
            default=0,
        )
        for a in spans
    ]
    assert Overlaps(np.array(spans)).most(values).tolist() == expected
    kept = [set(range(*spans[number])) for number in without_overlaps(spans, range(len(spans)))]
    assert sum(map(len, kept)) == len(set().union(*kept))
    assert all(set(range(*span)) & set().union(*kept) for span in spans)


@quick
@given(st.integers(0, 1000))
def test_a_feature_moves_the_mention_model_only_in_its_direction(seed):
    torch.manual_seed(seed)
    model = MentionModel(2)
    for weight in model.parameters():
        weight.data.normal_()
    features = torch.randn(len(MENTION_FEATURES)).numpy()
    changes = model.log_odds(features + np.eye(len(features))) - model.log_odds(features[None])
    assert (changes * list(MENTION_FEATURES.values())).min() > -1e-4


def test_an_irregular_form_is_linked_by_its_lemma(kb):
    assert links(kb, "The farm keeps geese, and the barn is full of mice.") == [
        ("geese", "goose"),
        ("mice", "mouse"),
    ]


@pytest.mark.slow
def test_a_german_plural_is_linked_to_its_singular(tmp_path):
    kb = KnowledgeBase.create(tmp_path / "kb", MULTILINGUAL_BASE)
    kb.register({"id": name, "name": name} for name in ("Schraube", "Buch", "Zange", "Bohrer"))
    text = "Für das Regal brauchen wir zwölf Schrauben, und dann kommen die Bücher hinein."
    assert links(kb, text) == [("Schrauben", "Schraube"), ("Bücher", "Buch")]


def test_two_names_that_share_a_word_are_both_linked(kb):
    assert links(kb, "Floods hit Upper and Lower Austria in June.") == [
        ("Upper", "upper"),
        ("Lower Austria", "lower"),
    ]


def test_a_code_is_found_where_it_is_an_alias(kb):
    assert links(kb, "We replaced V2041.007 last week.") == [("V2041.007", "valve")]
    assert links(kb, "We replaced V2041.008 last week.") == []


@pytest.mark.parametrize("marked", ["**{}**", "_{}_", "{}[4]", "[{}](#setup)"])
def test_markup_does_not_hide_a_name(kb, marked):
    text = f"She bought socks at {marked.format('Target')} in spring."
    assert [id_ for _, id_ in links(kb, text)] == ["target"]


def test_a_name_is_not_linked_as_an_ordinary_word_or_in_a_domain(tmp_path):
    kb = KnowledgeBase.create(tmp_path / "kb")
    malware = {"Grand": "A backdoor.", "Org": "A worm.", "Tarvabot": "A trojan.", "QuilRAT": "A keylogger."}
    kb.register({"id": name, "name": name, "description": about} for name, about in malware.items())
    assert links(kb, "It took a grand effort to block files.sample.org for good.") == []
    assert links(kb, "The attackers deployed Grand on two hosts.") == [("Grand", "Grand")]


def test_a_name_is_not_linked_after_a_prefix_that_changes_its_meaning(tmp_path):
    kb = KnowledgeBase.create(tmp_path / "kb")
    names = "Small cell lung cancer", "Alcoholic fatty liver disease", "Diabetes", "Gout"
    kb.register({"id": name, "name": name} for name in names)
    for prefix, name in zip(("non-", "non-", "pre-"), names, strict=False):
        assert links(kb, f"He has {name.lower()}.") == [(name.lower(), name)]
        assert links(kb, f"He has {prefix}{name.lower()}.") == []


def test_the_scorer_runs_once_over_a_found_span(kb, monkeypatch):
    tables = []
    odds = decode.odds
    monkeypatch.setattr(decode, "odds", lambda scorer, batch: tables.extend(batch) or odds(scorer, batch))
    assert links(kb, "Floods hit Lower Austria in June.") == [("Lower Austria", "lower")]
    assert len({id(table) for table in tables}) == len(tables) > 0


def test_a_found_span_scores_less_than_a_given_one_and_the_threshold_holds_for_that_score(kb):
    text = "Target the weakest link first."
    (given_one,) = kb.link([document(text, "Target")], always_link=True)[0].mentions
    (found,) = (m for m in kb.link([{"text": text}], every_name=True)[0].mentions if m.link)
    assert found.link.score < given_one.link.score
    assert links(kb, text) == links(kb, text, always_link=True) == []
    assert links(kb, text, every_name=True, min_score=found.link.score + 0.01) == []


def test_labels_of_other_names_leave_a_plain_link_nearly_as_sure(sample_kb):
    def score():
        return sample_kb.link(["They flew to Brazil."])[0].mentions[0].link.score

    before = score()
    names = "Tessaly Mills", "Odo Brenwick"
    sample_kb.teach([document(f"We met {name} there.", name, entity=None) for name in names])
    assert score() > before - 0.05


def test_every_name_is_every_occurrence_with_its_entity(kb):
    text = "It missed the target, so it went to Lower Austria with Ines Moreau."
    assert links(kb, text) == [("Lower Austria", "lower")]
    assert links(kb, text, every_name=True) == [
        ("It", "it"),
        ("target", "target"),
        ("it", "it"),
        ("Lower Austria", "lower"),
    ]


def test_every_name_reaches_into_addresses_and_plural_acronyms(sample_kb):
    sample_kb.register([{"id": "rpc", "name": "RPC"}, {"id": "q", "name": "Quillon Works"}])
    text = "See https://example.org/quillon-works/2 for both RPCs."
    assert "q" not in dict(links(sample_kb, text)).values()
    assert links(sample_kb, text, every_name=True) == [("quillon-works", "q"), ("RPCs", "rpc")]


@pytest.mark.parametrize("options", [{}, {"every_name": True}, {"always_link": True}])
def test_an_ignored_surface_is_never_linked_in_any_case(kb, options):
    text = "She bought socks at Target in Lower Austria."
    assert links(kb, text, ignore=["TARGET"], **options) == [("Lower Austria", "lower")]
    (linked,) = kb.link([document(text, "Target", candidates=["target"])], ignore=["target"], **options)
    assert linked.mentions[0].link is None


def test_the_command_reads_the_ignored_surfaces_from_a_file(kb, run, tmp_path):
    (tmp_path / "ignore.txt").write_bytes(b"\xef\xbb\xbfit\r\n\r\n target \r\n")
    text = "It missed the target in Lower Austria."
    flags = "--every-name", "--ignore", tmp_path / "ignore.txt", "--format", "csv"
    status, out, _ = run("link", "--text", text, "--kb", kb._engine.store.path, *flags)
    assert status == 0
    assert [row["mention"] for row in csv.DictReader(out.splitlines()) if row["id"]] == ["Lower Austria"]
