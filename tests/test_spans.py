"""The span model and what it reads. test_raw_text.py checks it together with linking."""

from functools import cache
from random import Random

import numpy as np
import pytest
import torch
from helpers import quick
from hypothesis import given
from hypothesis import strategies as st

from kbexpand import Document, Entity, KnowledgeBase
from kbexpand.evaluation.places.spans import found_spans
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.linking.mentions import finding, spans
from kbexpand.linking.mentions.name_matching import NameMatcher
from kbexpand.linking.sentences import read_sentences
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.model.spans.inputs import SpanInput
from kbexpand.model.spans.network import SpanModel
from kbexpand.model.spans.units import Units
from kbexpand.records.mention_types import field
from kbexpand.store.rows import ONLINE, Row
from kbexpand.store.shard import Shard
from kbexpand.store.view import View
from kbexpand.training.spans.catalogues import names_only
from kbexpand.training.spans.examples import SpanExample, Targets, span_f1
from kbexpand.training.spans.labelled import PLACE, Label, Labelled
from kbexpand.training.spans.objective import span_loss
from kbexpand.training.spans.variants import retyped

model_of = cache(untrained_model)


def entities(*lines):
    """Each line is a name, and perhaps a colon and a description."""
    return [
        Entity(id=line, name=line.partition(": ")[0], description=line.partition(": ")[2]) for line in lines
    ]


def found(text, *catalogue, base=ENGLISH_BASE):
    model, listed = model_of(base), entities(*catalogue)
    rows = [
        Row(e.id, ONLINE, e, own) for e, own in zip(listed, RowEncoder(model).encode(listed), strict=True)
    ]
    view = View.of([Shard.build(rows, model.config.shape.width)])
    (own,) = finding.find_spans(model, view, [text], read_sentences(model, [Document(text=text)]))
    return [text[slice(*span)] for span in finding.likeliest(own) if own[span].probability > 0.5]


def matched(text, *names):
    units = Units.of(text)
    matches, _ = NameMatcher(names_only(entities(*names))).find(text, units)
    return [text[units.offsets[first, 0] : units.offsets[last - 1, 1]] for first, last in matches.spans]


@pytest.mark.parametrize(
    ("text", "name", "surface"),
    [
        ("two hex bolts are loose", "Hex Bolt", "hex bolts"),
        ("signs of allergic rhinitis today", "Rhinitis, Allergic", "allergic rhinitis"),
        ("made by Tarvane in Leeds", "Tarvane GmbH", "Tarvane"),
        ("down in South\r\nCarolina today", "South Carolina", "South\r\nCarolina"),
        ("we watch Jeopardy! daily", "Jeopardy!", "Jeopardy!"),
        ("we saw _Tarvane_ there", "Tarvane", "Tarvane"),
        ("ported to F# today", "F#", "F#"),
        ("우리는 대구까지 갔다", "대구", "대구"),
        ("明日は金沢へ行く", "金沢", "金沢"),
        ("נסענו לאילת אתמול", "אילת", "אילת"),
    ],
)
def test_a_name_matches_as_text_writes_it(text, name, surface):
    assert matched(text, name)[0] == surface


@pytest.mark.parametrize(
    "text",
    [
        "See https://example.org/Lyon/map.",
        "See www.example.org/?town=Lyon",
        "See example.org/Lyon now",
        "Write to Lyon@example.org",
        "Ly\n\non",
        "Ly\ton",
    ],
)
def test_no_name_matches_inside_an_address_or_across_a_break(text):
    assert matched(text, "Lyon") == []


def test_an_abbreviation_that_the_text_defines_matches_as_its_long_form_does():
    text = "A finite element model (FEM) was built. Both FEMs failed."
    assert matched(text, "finite element model") == ["finite element model", "FEM", "FEMs"]


def test_a_removed_entity_leaves_no_trace_in_the_features():
    text, view = "my pulsar watch", names_only(entities("Acme Pulsar Watch"))
    counts = [
        NameMatcher(own).find(text, Units.of(text))[0].words[:, 0].tolist()
        for own in (view, view.only(lambda shard: np.zeros(1, bool)))
    ]
    assert counts == [[0, 1, 1], [0, 0, 0]]


@quick
@given(st.text("aB1 .-:/@\n\r\t京の한בั\xad\u200b\u0301😀", max_size=60))
def test_units_are_in_order_and_leave_out_no_letter(text):
    units = Units.of(text)
    assert [text[start:end] for start, end in units.offsets] == units.texts
    assert (np.diff(units.offsets.flatten()) >= 0).all()
    assert list(filter(str.isalnum, "".join(units.texts))) == list(filter(str.isalnum, text))


def test_a_long_text_gives_the_same_spans_however_it_is_cut_into_windows(monkeypatch):
    text = "Ines Moreau flew from New South Wales to the Isle of Man with her asthma. " * 20
    whole = found(text, "Asthma", "New South Wales")
    monkeypatch.setattr(spans, "_UNITS", 37)
    assert found(text, "Asthma", "New South Wales") == whole
    assert whole == ["Ines Moreau", "New South Wales", "Isle of Man", "asthma"] * 20


def test_a_span_model_without_types_takes_them_from_the_shipped_one():
    model = model_of(MULTILINGUAL_BASE).copy()
    state = model.spans.state_dict()
    model.keep_spans(SpanModel.restored({name: state[name] for name in state if "types." not in name}))
    (types,) = found_spans(model, View.of([]), [Document(text="田中太郎は奈良市で興福寺を見た。")])
    assert types == {(5, 8): "LOC_NAME", (9, 12): "FAC_NAME"}


def test_another_base_finds_names_without_its_encoder(tiny_base):
    assert model_of(tiny_base).spans.reader is None
    assert model_of(ENGLISH_BASE).spans.reader is not None
    text = "Last week Ines Moreau bought two hex bolts in Tolmavik."
    assert found(text, "hex bolt", base=tiny_base) == ["Ines Moreau", "hex bolts", "Tolmavik"]


@quick
@given(st.integers(0, 10_000))
def test_labels_follow_their_names_through_every_change(seed):
    text = "We drove from Saint-Denis through Wolverhampton. After that the road was closed until Tuesday."
    names = ["Saint-Denis", "Wolverhampton"]
    changed = retyped(
        Labelled(text, [Label(text.index(x), text.index(x) + len(x), PLACE) for x in names]), Random(seed)
    )
    surfaces = [changed.surface(label).lower() for label in changed.labels]
    assert [(surface[0], surface[-1]) for surface in surfaces] == [("s", "s"), ("w", "n")]


def test_training_teaches_a_new_model_to_trust_a_catalogue():
    """Which word is the mention cannot be told from the text, only from the match."""
    draw = Random(0)
    words = [f"{a}{b}{c}x" for a in "bcdfg" for b in "aeiou" for c in "lmnpr"]

    def example():
        text = " ".join(draw.sample(words, 6))
        start = 5 * draw.randrange(6)
        units = Units.of(text)
        matches, _ = NameMatcher(names_only(entities(text[start : start + 4]))).find(text, units)
        targets = Targets.of(Labelled(text, [Label(start, start + 4, PLACE)]), units)
        return SpanExample(SpanInput(units, matches, None), targets)

    torch.manual_seed(0)
    model = SpanModel(None)
    seen = [example() for _ in range(24)]
    unseen = [example() for _ in range(10)]
    assert span_f1(model, unseen) < 50
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3)
    for _ in range(20):
        optimiser.zero_grad()
        span_loss(model, seen).backward()
        optimiser.step()
    assert span_f1(model, unseen) >= 90


@pytest.mark.slow
def test_the_multilingual_default_types_unknown_places_and_leaves_links_alone(tmp_path):
    kb = KnowledgeBase.create(tmp_path / "kb", MULTILINGUAL_BASE)
    kb.register(
        [{"id": "tea", "name": "宇治抹茶", "description": "緑茶の粉末"}, {"id": "h", "name": "Hay fever"}]
    )
    texts = ["田中太郎は奈良市で宇治抹茶を買い、興福寺を見てから奈良市を出た。", "Ines Moreau has hay fever."]
    japanese, english = (
        [
            (d.text[m.start : m.end], field(m, "type"), field(m, "cluster"), m.link and m.link.id)
            for m in d.mentions
        ]
        for d in kb.link({"text": text} for text in texts)
    )
    assert japanese == [
        ("田中太郎", None, None, None),
        ("奈良市", "LOC_NAME", 0, None),
        ("宇治抹茶", None, None, "tea"),
        ("興福寺", "FAC_NAME", 1, None),
        ("奈良市", "LOC_NAME", 0, None),
    ]
    assert english == [("Ines Moreau", None, None, None), ("hay fever", None, None, "h")]
