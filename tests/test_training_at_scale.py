"""What lets a run grow to the paper's size: parts, lazy entities, one reduction a step, and its time."""

import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import FILLERS, NAMES

from kbexpand import Entity, InputError
from kbexpand.kb.row_encoder import static_key
from kbexpand.model.storage import load_model
from kbexpand.pipelines.fit import _remove_run
from kbexpand.pipelines.train import train
from kbexpand.sources.corpus import CORPUS, DOCUMENTS, Corpus, entity_table, write_part
from kbexpand.sources.evidence import gather, with_evidence
from kbexpand.training.encoder_objective import EncoderObjective
from kbexpand.training.frequent import FrequentEntities
from kbexpand.training.recipe import Recipe, load_recipe
from kbexpand.training.schedule import checkpoint_interval
from rig.one_worker import one_worker, prepared

SMALL = {"window_tokens": 32, "description_tokens": 16, "sentences": 3, "sentence_tokens": 12}


def recipe_of(name, **settings):
    bundled = load_recipe(name).model_dump()
    return Recipe.model_validate(bundled | {"method": bundled["method"] | SMALL, "rows": 12} | settings)


def write_corpus(path, parts):
    """Each name has two entities, and each page links to two."""
    random, pages = np.random.default_rng(0), []
    for number in range(300):
        text, mentions = f"{FILLERS[number % 8]} {number}", []
        for drawn in random.integers(24, size=2):
            text += f" {(name := NAMES[drawn // 2])}"
            mentions.append({"start": len(text) - len(name), "end": len(text), "entity": f"e{drawn}"})
        pages.append({"id": None, "text": text, "mentions": mentions})
    evidence = gather(pages)
    bare = (Entity(id=f"e{n}", name=NAMES[n // 2], description=FILLERS[n % 8]) for n in range(24))
    entities = entity_table(with_evidence(entity, evidence[entity.id], "made") for entity in bare)
    path.mkdir()
    for name, table in (("entities", entities), ("documents", pa.Table.from_pylist(pages, DOCUMENTS))):
        for part in range(parts):
            write_part(path / name, part, table.slice(part * len(table) // parts, len(table) // parts))
    CORPUS.write(path, name="made", entities=24, documents=300)
    return path


def started(folder):
    """The model with random rows, and their entities."""
    model, frequent = load_model(folder.base), FrequentEntities(folder.table("frequent"))
    model.rows = torch.randn(len(frequent), model.config.shape.width)
    return model, frequent


def test_tasks_on_many_parts_prepare_what_one_process_does(ray_node, tiny_base, tmp_path):
    one, many = (prepared(write_corpus(tmp_path / f"{n}", n), tiny_base, recipe_of("warm")) for n in (1, 3))
    assert len(list(many.path.glob("windows*"))) == 3
    for name in ("windows", "frequent", "withheld", "span-pages"):
        assert len(one.table(name)) and one.table(name).equals(many.table(name))


def test_entities_are_read_lazily_in_the_order_of_their_rows(tiny_base, tmp_path):
    folder = prepared(write_corpus(tmp_path / "corpus", 2), tiny_base, recipe_of("warm", rows=20))
    frequent = FrequentEntities(folder.table("frequent"))
    links = [sum(entity.counts["made"].values()) for entity in frequent]
    assert links == frequent.column("links").tolist() and links[:20] == sorted(links[:20], reverse=True)
    assert frequent[3:9].column("key").tolist() == [static_key(frequent[row]) for row in range(3, 9)]
    by_name = {name: Counter({r: links[r] for r in range(15) if frequent[r].name == name}) for name in NAMES}
    rivals = sorted(sorted(rows.items()) for rows in by_name.values() if len(rows) > 1)
    assert rivals and sorted(sorted(rows.items()) for rows in frequent[:15].rivals().values()) == rivals
    # An unfinished run of the last release holds plain records.
    assert FrequentEntities(entity_table(frequent)).rivals() == frequent.rivals()


def test_entities_of_over_two_gigabytes_are_prepared(ray_node, tiny_base, tmp_path):
    """That is more than the offsets of an Arrow `string` column can count."""
    corpus = write_corpus(tmp_path / "corpus", 1)
    entities = list(Corpus.open(corpus).read_entities())
    for part, entity in enumerate(entities):
        padded = entity.model_copy(update={"attributes": {"notes": "x" * 92_000_000}})
        write_part(corpus / "entities", part, entity_table([padded]))
    folder = prepared(corpus, tiny_base, recipe_of("paper", rows=24))
    try:
        assert (table := folder.table("frequent")).nbytes > 2**31
        assert len(FrequentEntities(table)[23].attributes["notes"]) == 92_000_000
    finally:
        shutil.rmtree(folder.path)


@pytest.mark.parametrize(("name", "outside", "sentences"), [("paper", False, {3}), ("warm", True, {1, 2, 3})])
def test_the_paper_recipe_reads_what_the_paper_does(tiny_base, tmp_path, name, outside, sentences):
    recipe = recipe_of(name)
    recipe.pretraining.namesakes = 0
    folder = prepared(write_corpus(tmp_path / "corpus", 1), tiny_base, recipe)
    assert any(-1 in rows for rows in folder.table("windows")["rows"].to_pylist()) == outside
    model, frequent = started(folder)
    objective, random = EncoderObjective(model, "hyperlink", recipe, frequent), np.random.default_rng(0)
    assert {len(objective.example(0, random)[0].slots) for _ in range(40)} == sentences


def test_gradients_are_reduced_once_a_step(tiny_base, tmp_path, monkeypatch):
    from deepspeed.runtime.zero.stage_1_and_2 import DeepSpeedZeroOptimizer as Zero

    from kbexpand.training.ed_objective import EDObjective
    from kbexpand.training.loop import optimise

    recipe, reduced, original = recipe_of("paper"), [], Zero.average_tensor
    monkeypatch.setattr(Zero, "average_tensor", lambda *given: reduced.append(original(*given)))
    folder = prepared(write_corpus(tmp_path / "corpus", 1), tiny_base, recipe)
    (model, frequent), windows = started(folder), folder.table("windows")
    stage = recipe.pretraining.stages[1].model_copy(update={"batch": 32, "epochs": 90 / len(windows)})
    with one_worker(folder, recipe) as worker:
        optimise(worker, EDObjective(model, stage, recipe, windows, frequent), "ED model")
    assert len(reduced) == worker.position.step == 3  # Each has four micro-batches.


def test_costly_checkpoints_are_further_apart():
    assert checkpoint_interval(least=300, cost=2, share=0.05) == 300
    assert checkpoint_interval(least=300, cost=60, share=0.05) == pytest.approx(1140)


def test_a_run_that_makes_no_step_is_refused(ray_node, tiny_base, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", 1)
    with pytest.raises(InputError, match="ran out before the first step"):
        train(corpus, tmp_path / "model", recipe_of("paper", base=tiny_base), minutes=1e-4, workers=1)
    assert [path.name for path in tmp_path.iterdir()] == ["corpus"]


def test_a_runs_folder_is_removed_only_if_it_holds_nothing_of_the_users(tiny_base, tmp_path):
    folder = prepared(write_corpus(tmp_path / "corpus", 1), tiny_base, recipe_of("warm"))
    (folder.path / "notes.txt").write_text("mine")
    _remove_run(folder.path)
    assert (folder.path / "notes.txt").read_text() == "mine"
    (folder.path / "notes.txt").unlink()
    _remove_run(folder.path)
    assert not folder.path.exists()
