"""The span models and place heads that users trained with format 5. See formats/span_sample.py."""

import json
import shutil

import pytest
from helpers import ROOT

from kbexpand import KnowledgeBase
from kbexpand.model.storage import load_model, save_model
from kbexpand.training.spans.places import add_place_heads


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spans-5")
    shutil.unpack_archive(ROOT / "tests/formats/spans-5.tar.xz", folder)
    return folder


def saved(model, folder):
    folder.mkdir()
    save_model(model, folder)
    return folder


@pytest.mark.parametrize("name", ["spans", "places"])
def test_it_finds_what_it_found_even_after_it_is_stored_again(stored, tmp_path, name):
    expected = json.loads((stored / "expected.json").read_text())
    model = saved(load_model(stored / name), tmp_path / "model")
    linked = KnowledgeBase.create(tmp_path / "kb", model).link(expected["documents"])
    assert [[m.model_dump(exclude_none=True) for m in d.mentions] for d in linked] == expected[name]


def test_training_places_again_replaces_the_earlier_heads(stored, tmp_path):
    model = load_model(stored / "places")
    add_place_heads(model)
    model = load_model(saved(model, tmp_path / "model"))
    assert model.earlier_places is None
    assert model.spans.coreference is not None
