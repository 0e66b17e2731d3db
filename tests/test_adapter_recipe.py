"""The corpus of the default adapters, and their recipe, on a toy encyclopaedia."""

import json

import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import ROOT, document, read_lines

from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.model.storage import load_model
from kbexpand.sources.corpus import Corpus
from kbexpand.training.recipe import load_recipe
from recipes.adapter import wikipedia
from recipes.adapter.__main__ import write_corpus
from rig.one_worker import one_worker, prepared

TREES = ["Alder", "Birch", "Cedar", "Hazel", "Larch", "Maple"]


def write_packed(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with pa.output_stream(path) as file:
        file.write("".join(json.dumps(record) + "\n" for record in records).encode())


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """Each tree has a namesake that nothing links to."""
    ids = [f"{tree} ({kind})" for tree in TREES for kind in ("tree", "town")]
    write_packed(tmp_path / "wiki/entities.jsonl.zst", [{"id": id_, "name": id_} for id_ in ids])
    pages = [
        document(f"In the year {year} a {tree} fell.", tree, entity=f"{tree} (tree)")
        for tree in TREES
        for year in range(1900, 1920)
    ]
    write_packed(tmp_path / "wiki/documents/part-0.jsonl.zst", pages)
    monkeypatch.setattr(wikipedia, "_CHARACTERS", 2000)
    material = wikipedia.Wikipedia(tmp_path, np.random.default_rng(0)).material(1)
    write_corpus([material], tmp_path / "corpus")
    return Corpus.open(tmp_path / "corpus")


def test_no_entity_has_a_sentence_that_is_trained_on(corpus):
    evidence = {sentence.text for entity in corpus.read_entities() for sentence in entity.sentences}
    texts = {page["text"] for page in corpus.read_pages()}
    assert len(evidence) > 40 and len(texts) > 40
    assert evidence.isdisjoint(texts)


@pytest.mark.slow
def test_the_recipe_trains_only_the_adapter_and_tells_links_from_their_look_alikes(corpus, monkeypatch):
    from kbexpand.training import adapter_objective
    from kbexpand.training.stages import Run

    rivals = []
    loss = adapter_objective.adapter_loss

    def watched(*arguments):
        rivals.extend(of_slot for window in arguments[-1] for of_slot in window.rivals)
        return loss(*arguments)

    monkeypatch.setattr(adapter_objective, "adapter_loss", watched)
    recipe = load_recipe(str(ROOT / "recipes" / "adapter.yaml"))
    recipe.pretraining.stages[0].epochs = 12
    with one_worker(prepared(corpus.path, recipe.base, recipe), recipe) as worker:
        before = worker.model.adapter.head.weight.clone()
        Run(worker).train()
    model = load_model(worker.output.trained)
    assert {event["stage"] for event in read_lines(worker.output.progress)} == {"ED model"}
    assert model.scorer.is_default() and model.own_spans is None
    assert not torch.equal(model.trained_adapter.head.weight, before)
    namesakes = 2
    assert {len(of_slot) for of_slot in rivals} == {namesakes + recipe.pretraining.look_alikes}


@pytest.mark.slow
def test_each_entity_is_encoded_once_for_all_the_stages(corpus, monkeypatch):
    from kbexpand.training.stages import Run

    encoded = []
    estimates = RowEncoder.estimates

    def watched(encoder, entities):
        encoded.extend(entity.id for entity in entities)
        return estimates(encoder, entities)

    monkeypatch.setattr(RowEncoder, "estimates", watched)
    recipe = load_recipe(str(ROOT / "recipes" / "adapter.yaml"))
    recipe.pretraining.stages *= 2
    with one_worker(prepared(corpus.path, recipe.base, recipe), recipe) as worker:
        Run(worker).train()
    assert sorted(encoded) == sorted(entity.id for entity in corpus.read_entities())
