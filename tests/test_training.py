"""A task that needs context: every name has one entity in each topic, and only nearby words tell which."""

import json
import random
import shutil
import subprocess

import pytest
import torch
import yaml
from helpers import FILLERS, NAMES, TOPICS, document, linked_ids, read_lines, running, write_lines

from kbexpand import Entity, InputError, KnowledgeBase
from kbexpand.kb.row_encoder import static_key
from kbexpand.model.storage import load_model
from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.pipelines.prepare import sample_pages
from kbexpand.pipelines.train import train
from kbexpand.sources.corpus import Corpus
from kbexpand.sources.evidence import gather
from kbexpand.store.store import Store
from kbexpand.training.material import EntityFilter
from kbexpand.training.namesakes import claims, contested_ids
from kbexpand.training.recipe import load_recipe
from kbexpand.training.schedule import Clock, Position
from rig.processes import wait_until

pytestmark = pytest.mark.slow

EVERY = [(name, topic) for name in NAMES for topic in range(len(TOPICS))]
WITHHELD = [(name, number % len(TOPICS)) for number, name in enumerate(NAMES)]
SEEN = [pair for pair in EVERY if pair not in WITHHELD]
SMALL = {"window_tokens": 32, "description_tokens": 16, "sentences": 3, "sentence_tokens": 12}


def entity(name, topic):
    return {"id": f"{name}/{topic}", "name": name, "description": " ".join(TOPICS[topic])}


def pages(pairs, each, seed):
    draw, made = random.Random(seed), []
    for name, topic in pairs * each:
        words = [name, *draw.sample(TOPICS[topic], 2), *draw.sample(FILLERS, draw.randint(1, 4))]
        draw.shuffle(words)
        made.append(document(" ".join(words), name, entity=f"{name}/{topic}"))
    return made


def accuracy(kb, pairs):
    unread = pages(pairs, 5, seed=1)
    answers = [page["mentions"][0]["entity"] for page in unread]
    return sum(a == b for a, b in zip(linked_ids(kb, *unread), answers, strict=True)) / len(answers)


def losses(model):
    events = read_lines(model / "training.jsonl")
    return {(e["stage"], e["step"]): e["loss"] for e in events if "loss" in e and "step" in e}


@pytest.fixture(scope="module")
def corpus(ray_node, tmp_path_factory):
    folder = tmp_path_factory.mktemp("task")
    entities = write_lines(folder / "e.jsonl", [entity(*pair) for pair in SEEN])
    ingest_records([entities], [write_lines(folder / "d.jsonl", pages(SEEN, 20, seed=0))], folder / "corpus")
    return folder / "corpus"


def write_recipe(path, **settings):
    path.write_text(yaml.safe_dump(settings))
    return str(path)


@pytest.fixture(scope="module")
def paper_kb(corpus, tiny_base):
    stage = {"share": 1, "batch": 48, "micro_batch": 48, "learning_rate": 2e-3}
    first = {**stage, "epochs": 1, "rows_rate": 2e-3, "frozen": "base"}
    recipe = write_recipe(
        corpus.with_name("paper.yaml"),
        extends="paper",
        base=tiny_base,
        method=SMALL,
        dropout=0.0,
        pretraining={"stages": [first, {**stage, "epochs": 12, "rows_rate": 5e-3}]},
        description={**stage, "epochs": 100},
        hyperlink={**stage, "epochs": 140},
        spans={"max_pages": 0},
    )
    train(corpus, corpus.with_name("paper"), load_recipe(recipe), workers=1)
    expand(corpus, corpus.with_name("kb"), str(corpus.with_name("paper")))
    return corpus.with_name("kb")


def test_the_paper_recipe_learns_a_task_that_needs_context(paper_kb):
    assert accuracy(KnowledgeBase(paper_kb), SEEN) >= 0.95  # A name alone gives 0.25.


def test_entities_of_the_matrix_keep_their_rows(paper_kb):
    stored = Store(paper_kb).snapshot().get(entity(*pair)["id"] for pair in SEEN)
    trained = {row.tobytes() for row in load_model(paper_kb.with_name("paper")).rows.numpy()}
    assert {row.vectors.static.tobytes() for row in stored.values()} == trained


def test_one_command_makes_the_papers_comparisons(run, paper_kb, tmp_path):
    kb = KnowledgeBase(shutil.copytree(paper_kb, tmp_path / "kb"))
    evidence = gather(pages(WITHHELD, 3, seed=2))
    kb.register(entity(*pair) | {"sentences": evidence[entity(*pair)["id"]].sentences} for pair in WITHHELD)
    command = [
        "evaluate",
        write_lines(tmp_path / "d.jsonl", pages(EVERY, 2, seed=1)),
        "--kb",
        tmp_path / "kb",
    ]
    table = {name: row["B m"] for name, row in json.loads(run(*command, "--compare", "--json")[1]).items()}
    assert table.pop("B′ alone")["unseen"]["accuracy"] == 0
    assert len(table) == 4
    assert all(row["unseen"]["accuracy"] > 0.6 > row["unseen"]["baseline"] for row in table.values())
    assert "prior alone" in run(*command, "--compare")[1]


def test_finetuning_works_without_a_scorer(run, paper_kb, tmp_path):
    documents = write_lines(tmp_path / "d.jsonl", pages(SEEN, 2, seed=3))
    report = json.loads(run("finetune", documents, "--kb", paper_kb, "--out", tmp_path / "m", "--json")[1])
    assert report["epochs"] > 0 and report["accuracy_after"] >= 0.9
    assert load_model(tmp_path / "m").rows.equal(load_model(paper_kb.with_name("paper")).rows)


@pytest.mark.parametrize("evidence", ["description", "sentences"])
def test_each_encoder_links_entities_withheld_from_the_matrix(paper_kb, tmp_path, evidence):
    kb = KnowledgeBase.create(tmp_path / "kb", paper_kb.with_name("paper"))
    kb.register(entity(*pair) for pair in SEEN)
    assert accuracy(kb, WITHHELD) == 0
    for pair in WITHHELD:
        sentences = gather(pages([pair], 3, seed=2))[entity(*pair)["id"]].sentences
        kb.register(
            [entity(*pair) | ({"description": "", "sentences": sentences} if evidence == "sentences" else {})]
        )
    assert accuracy(kb, WITHHELD) >= 0.75  # Chance is 0.2.
    assert accuracy(kb, SEEN) >= 0.9


@pytest.fixture(scope="module")
def warm(corpus, tiny_base):
    """A short recipe whose batch splits unevenly among workers and among micro-batches."""
    stage = {"share": 1, "batch": 15, "micro_batch": 4, "learning_rate": 1e-3}
    return {
        "base": tiny_base,
        "method": SMALL,
        "rows": 40,
        "unseen": [entity(*SEEN[0])["id"]],
        "pretraining": {"stages": [{**stage, "epochs": 0.3, "rows_rate": 1e-3}]},
        "description": {**stage, "epochs": 1},
        "hyperlink": {**stage, "epochs": 1},
        "scorer": {"max_pages": 6},
        "check": {"max_pages": 0},
        "spans": {"max_pages": 60, "epochs": 0.4, "batch": 5, "dropout": 0},
    }


@pytest.fixture(scope="module")
def unbroken(corpus, warm):
    out = corpus.with_name("unbroken")
    train(corpus, out, load_recipe(write_recipe(corpus.with_name("warm.yaml"), **warm)), workers=2)
    return out


def test_the_matrix_keeps_neither_namesakes_nor_unseen_entities(unbroken):
    keys = load_model(unbroken).row_keys.tolist()
    assert len(keys) == 40
    assert static_key(Entity(**entity(*SEEN[0]))) not in keys


def test_namesakes_are_ranked_by_their_contested_links():
    links = {"alone": {"a": 90}, "famous": {"b": 50, "c": 2}, "second": {"b": 5}, "third": {"c": 1}}
    entities = [Entity(id=id_, name=id_, description=".", counts={"w": c}) for id_, c in links.items()]
    assert contested_ids(claims(entities), 5, besides={"famous"}) == ["second", "third"]


def test_two_workers_and_one_agree_on_the_loss(corpus, warm, unbroken, tmp_path):
    train(corpus, tmp_path / "one", load_recipe(write_recipe(tmp_path / "r.yaml", **warm)), workers=1)
    assert {stage for stage, _ in losses(unbroken)} == {
        "ED model",
        "description encoder",
        "hyperlink encoder",
        "scorer",
        "span model",
    }
    assert losses(tmp_path / "one") == pytest.approx(losses(unbroken), rel=1e-3, abs=1e-5)


def test_a_resumed_run_agrees_with_an_unbroken_one(corpus, warm, unbroken, tmp_path, float32):
    recipe, out = (
        write_recipe(tmp_path / "r.yaml", **warm, checkpoint_seconds=0, checkpoint_share=1),
        tmp_path / "model",
    )
    progress = tmp_path / "model.training" / "progress.jsonl"
    command = ["train", corpus, "--out", out, "--config", recipe, "--workers", 2]
    with running(*command, stderr=subprocess.DEVNULL) as job:
        wait_until(lambda: progress.exists() and '"step": 6,' in progress.read_text(), job)
        job.kill()
    assert "encoder" not in progress.read_text()
    with pytest.raises(InputError, match="unfinished run"):
        train(corpus, out, load_recipe("warm"))

    train(corpus, out, load_recipe(recipe), workers=2)
    first_steps = [
        e for e in read_lines(out / "training.jsonl") if (e["stage"], e.get("step")) == ("ED model", 1)
    ]
    assert len(first_steps) == 1
    assert losses(out) == pytest.approx(losses(unbroken), rel=1e-5)
    torch.testing.assert_close(load_model(out).state_dict(), load_model(unbroken).state_dict())


def test_the_scorers_pages_are_withheld_from_counts_and_sentences(corpus):
    opened = Corpus.open(corpus)
    withheld, _ = sample_pages(opened, load_recipe("warm"))
    choose = EntityFilter.of(withheld, opened.name, unseen=())
    choose.ids.update(entity.id for entity in opened.read_entities())
    entities = choose(opened.read_entities())
    assert (
        sum(sum(e.counts[opened.name].values()) for e in entities) == opened.documents - len(withheld) < 960
    )
    assert {s.text for e in entities for s in e.sentences}.isdisjoint(page["text"] for page in withheld)


def test_stages_share_the_time_that_is_left(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1000.0)
    clock = Clock(minutes=10, resumed=Position(spent=100))
    monkeypatch.setattr("time.time", lambda: 1200.0)
    assert (clock.spent, clock.left) == (300, 300)
    assert clock.used(Position(stage=1, stage_began=200), shares=[5, 2, 1, 1]) == 0.5


def test_a_corpus_without_links_is_refused(ray_node, tiny_base, tmp_path):
    ingest_records([write_lines(tmp_path / "e.jsonl", [entity(*SEEN[0])])], [], tmp_path / "corpus")
    with pytest.raises(InputError, match="nothing to train on"):
        train(
            tmp_path / "corpus",
            tmp_path / "m",
            load_recipe(write_recipe(tmp_path / "r.yaml", base=tiny_base)),
        )
    assert not list(tmp_path.glob("*m*.training*"))


def test_a_misspelt_recipe_names_its_field(tmp_path):
    with pytest.raises(InputError, match=r"r\.yaml: hyperlink\.epoch: is not a known field"):
        load_recipe(write_recipe(tmp_path / "r.yaml", hyperlink={"epoch": 1}))
