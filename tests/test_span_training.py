"""A shop's notes name its wares in lower case, by words that no catalogue holds. People are never linked."""

from random import Random

import pytest
from helpers import document, write_lines

from kbexpand import KnowledgeBase
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.storage import MODEL, load_model, save_model
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.training.recipe import load_recipe
from rig.one_worker import one_worker, prepared

PEOPLE = ["Ines Moreau", "Tom Baker", "Aiko Tanaka", "Raj Patel", "Olga Berg", "Sam Okafor"]
COLOURS = ["red", "blue", "green", "grey", "white", "black", "brown", "pink", "small", "large", "old", "new"]
THINGS = ["box", "chair", "lamp", "table", "shelf", "bag", "rug", "desk", "stool", "bench", "cup", "bowl"]
NOTES = ["{0} ordered the {1} today.", "We sent one {1} to {0}.", "The {1} came back, says {0}."]
WARES = [f"{colour} {thing}" for colour in COLOURS for thing in THINGS]
Random(0).shuffle(WARES)
ENTITIES = [{"id": f"sku{n}", "name": f"Item {n}", "description": "furniture"} for n in range(100)]


def adapted(base, folder, **settings):
    from kbexpand.training.stages import Run

    draw, recipe = Random(0), load_recipe("warm")
    recipe.spans = recipe.spans.model_copy(update=settings)
    recipe.check.max_pages = 0
    notes = [
        document(draw.choice(NOTES).format(draw.choice(PEOPLE), ware), ware, entity=f"sku{n}")
        for n, ware in enumerate(WARES[:100])
    ]
    files = write_lines(folder / "e.jsonl", ENTITIES), write_lines(folder / "d.jsonl", notes)
    ingest_records([files[0]], [files[1]], folder / "corpus")
    with one_worker(prepared(folder / "corpus", base, recipe), recipe) as worker:
        Run(worker)._train_spans()
    with MODEL.writing(folder / "model") as draft:
        save_model(worker.model, draft)
    return folder / "model"


def found(model, path, texts):
    (kb := KnowledgeBase.create(path, model)).register(ENTITIES)
    return [{d.text[m.start : m.end] for m in d.mentions} for d in kb.link({"text": text} for text in texts)]


def wares_found(model, path):
    texts = [NOTES[n % 3].format("Lena Fischer", ware) for n, ware in enumerate(WARES[100:120])]
    return sum(ware in spans for ware, spans in zip(WARES[100:], found(model, path, texts), strict=False))


@pytest.mark.slow
def test_links_teach_the_span_model_and_unknown_names_are_still_found(tmp_path):
    model = adapted(ENGLISH_BASE, tmp_path, epochs=2)
    assert wares_found(ENGLISH_BASE, tmp_path / "before") <= 2
    assert wares_found(model, tmp_path / "after") >= 16
    texts = ["Lena Fischer ordered nothing today.", "Hugo Lindqvist left Tarvane for a post in Lisbon."]
    assert found(model, tmp_path / "names", texts) == [
        {"Lena Fischer"},
        {"Hugo Lindqvist", "Tarvane", "Lisbon"},
    ]
    assert MODEL.read(model)["fingerprint"] == MODEL.read(tmp_path / "corpus.run/base")["fingerprint"]


@pytest.mark.slow
def test_a_base_that_has_no_shipped_reader_gets_one(tiny_base, tmp_path):
    model = adapted(tiny_base, tmp_path, epochs=2)
    assert load_model(tmp_path / "corpus.run/base").spans.reader is None
    assert load_model(model).spans.reader.states.weight.abs().sum() > 0
    assert wares_found(model, tmp_path / "after") >= 16


@pytest.mark.parametrize("rate", [1e-12, 10.0])
def test_a_span_model_that_is_no_better_is_not_kept(tiny_base, tmp_path, rate):
    model = adapted(tiny_base, tmp_path, epochs=0.2, learning_rate=rate, new_weights_rate=rate)
    assert MODEL.read(model)["id"] == MODEL.read(tmp_path / "corpus.run/base")["id"]
