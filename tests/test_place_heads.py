"""A toy language: a word after filler0 names a facility, and filler2 refers back to it."""

import json
import random

import pytest
import yaml
from helpers import FILLERS, NAMES, quick, write_lines
from hypothesis import given
from hypothesis import strategies as st

from kbexpand import InputError, KnowledgeBase
from kbexpand.kb.install import install
from kbexpand.model.kinds import untrained_model
from kbexpand.model.storage import load_model
from kbexpand.pipelines.train import train_places
from kbexpand.sources.labelled import read_labelled
from kbexpand.training.recipe import load_recipe
from kbexpand.training.run_folder import RunDraft, RunFolder
from kbexpand.training.spans.places import add_place_heads, train_heads
from rig.one_worker import one_worker


def story(draw):
    first, second, person = draw.sample(NAMES, 3)
    parts = [
        [("filler0", None, None), (first, "FAC_NAME", "a")],
        [("filler1", None, None), (second, "LOC_NAME", "b")],
        [("filler3", None, None), (person, None, None)],
    ]
    draw.shuffle(parts)
    words = [word for part in parts for word in [*part, (draw.choice(FILLERS[4:]), None, None)]]
    text, mentions = "", []
    for word, kind, cluster in [*words, ("filler2", "FAC_NOM", "a")]:
        mentions += [{"start": len(text), "end": len(text + word), "type": kind, "cluster": cluster}] * bool(
            kind
        )
        text += f"{word} "
    return {"text": text, "mentions": mentions}


def stories(count, seed):
    draw = random.Random(seed)
    return [story(draw) for _ in range(count)]


@pytest.fixture(scope="module")
def kb(tiny_base, tmp_path_factory):
    """Made before the heads are, which then install without touching its rows."""
    folder = tmp_path_factory.mktemp("heads")
    made = KnowledgeBase.create(folder / "kb", tiny_base)
    made.register([{"id": "inn", "name": "name1", "location": {"lat": 1, "lon": 2}, "popularity": 1e6}])
    model = untrained_model(tiny_base)
    add_place_heads(model)
    with RunDraft.of(folder / "run", {}) as draft:
        draft.write_base(model)
        write_lines(draft.path / "labelled.jsonl", stories(240, seed=0))
    with one_worker(RunFolder(folder / "run"), load_recipe("warm")) as worker:
        train_heads(worker)
        install(folder / "kb", str(worker.output.trained))
    return made


def test_the_command_trains_on_two_workers(ray_node, run, tiny_base, tmp_path):
    (tmp_path / "r.yaml").write_text(yaml.safe_dump({"places": {"epochs": 1, "frozen": "base"}}))
    documents = write_lines(tmp_path / "d.jsonl", stories(40, seed=0))
    flags = "--model", tiny_base, "--config", tmp_path / "r.yaml", "--workers", 2
    assert run("train-places", documents, "--out", tmp_path / "model", *flags)[0] == 0
    assert load_model(tmp_path / "model").spans.coreference.features.weight.abs().sum() > 0


def test_the_heads_find_type_and_cluster_mentions(kb, run, tmp_path):
    path = write_lines(tmp_path / "d.jsonl", stories(30, seed=1))
    figures = json.loads(run("evaluate", path, "--kb", kb._engine.store.path, "--json")[1])
    assert min(figures["spans"][kind]["f1"] for kind in ("FAC_NAME", "LOC_NAME", "FAC_NOM")) > 0.85
    assert figures["coreference"]["ranker, singletons left out"]["conll"] > 0.9
    assert figures["coreference"]["same surface, singletons left out"]["conll"] == 0


def test_a_nominal_inherits_the_link_of_its_name(kb):
    (linked,) = kb.link(
        [{"text": "filler0 name1 filler5 filler1 name2 filler4 filler3 name7 filler6 filler2 "}]
    )
    found = [(linked.text[m.start : m.end], m.type, m.cluster, m.link and m.link.id) for m in linked.mentions]
    assert found == [
        ("name1", "FAC_NAME", 0, "inn"),
        ("name2", "LOC_NAME", 1, None),
        ("filler2", "FAC_NOM", 0, "inn"),
    ]


def test_a_name_registered_since_is_found_though_the_heads_do_not_know_it(kb):
    kb.register([{"id": "new", "name": "Zorblat Works", "description": "filler5"}])
    (linked,) = kb.link([{"text": "filler5 Zorblat Works filler5"}])
    assert [m.link.id for m in linked.mentions] == ["new"]


@quick
@given(st.text("ab 京の。\n\r\t😀\u200b", max_size=400), st.data())
def test_any_text_and_any_spans_pass_through_the_heads(kb, text, data):
    edges = sorted(data.draw(st.sets(st.integers(0, len(text)), max_size=4)))
    spans = [{"start": start, "end": end} for start in edges for end in edges if start < end][::-1]
    given_back = kb.link([{"text": text, "mentions": spans}, {"text": text}])[0].mentions
    assert [{"start": m.start, "end": m.end} for m in given_back] == spans


@pytest.mark.parametrize(
    ("mention", "message"),
    [({"type": "CITY"}, r"line 1: mentions\[0\]\.type: 'CITY' is no type"), ({}, "nothing to learn")],
)
def test_documents_that_teach_nothing_are_refused(tmp_path, mention, message):
    path = write_lines(
        tmp_path / "d.jsonl", [{"text": "ab", "mentions": [{"start": 0, "end": 2, **mention}]}]
    )
    with pytest.raises(InputError, match=message):
        train_places(read_labelled([path]), tmp_path / "model", None, load_recipe("warm"))
