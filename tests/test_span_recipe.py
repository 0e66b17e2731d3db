"""The run that makes the default span models, and the labelled texts that it reads."""

import json

import torch
from helpers import ROOT
from safetensors.torch import save_file

from kbexpand import Entity
from kbexpand.model.kinds import untrained_model
from kbexpand.model.spans.network import SpanModel
from kbexpand.model.storage import load_model
from kbexpand.training.recipe import load_recipe
from kbexpand.training.spans.labelled import OTHER, UNSURE, Label, Labelled
from kbexpand.training.spans.run import START, TEXTS, TextGroup, fit_on_texts
from kbexpand.training.worker import lone_worker
from recipes.spans.labels import tagged_only


def group(number):
    """The mention is whichever of four words the catalogue holds."""
    words = [f"w{number:02}{letter}" for letter in "abcd"]
    start = 5 * (number % 4)
    text = Labelled(" ".join(words), [Label(start, start + 4, OTHER)])
    return TextGroup(texts=[text], entities=[Entity(id="x", name=words[number % 4])])


def test_a_run_learns_from_some_families_and_scores_the_others(tiny_base, tmp_path):
    model = untrained_model(tiny_base)
    torch.manual_seed(0)
    save_file(SpanModel(model.config.shape.width).state_dict(), tmp_path / START)
    for name, numbers in (("seen", range(24)), ("unseen", range(24, 32))):
        (tmp_path / f"{name}.jsonl").write_text("".join(group(n).model_dump_json() + "\n" for n in numbers))
    TEXTS.write(tmp_path, base=tiny_base, sets=[{"name": "seen"}, {"name": "unseen", "family": "other"}])
    recipe = load_recipe(str(ROOT / "recipes/spans.yaml"))
    settings = recipe.span_fit.model_copy(update={"epochs": 40, "left_out": ["other"], "kept_of_start": 0.05})
    with lone_worker(model, recipe) as worker:
        fit_on_texts(tmp_path, settings, worker)
        assert load_model(worker.output.trained).own_spans is not None
        figures = json.loads(worker.output.events().splitlines()[-1])["left_out"]
    assert list(figures) == ["unseen"] and figures["unseen"] > 85


def test_excerpts_end_with_sentences_and_a_label_that_is_cut_is_unsure():
    text = Labelled("We met Ada. Then Bo Li came home.", [Label(7, 10, OTHER), Label(17, 22, OTHER)])
    assert [part.text for part in text.excerpts(25)] == ["We met Ada. ", "Then Bo Li came home."]
    labels = [(part.surface(x), x.kind) for part in text.parts([0, 19, 33]) for x in part.labels]
    assert labels == [("Ada", OTHER), ("Bo", UNSURE), (" Li", UNSURE)]


def test_a_name_that_the_tagger_cuts_after_an_initial_is_one():
    names = [
        {"start": start, "end": end, "type": "PER", "sure": 0.9} for start, end in ((0, 1), (1, 10), (15, 18))
    ]
    text = tagged_only({"text": "G. N. Hatz and Ada", "names": names})
    assert list(map(text.surface, text.labels)) == ["G. N. Hatz", "Ada"]
