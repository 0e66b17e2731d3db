import subprocess

import pytest
from helpers import SAMPLE, cosine, read_lines, running, write_lines

from kbexpand import Entity, InputError, KnowledgeBase
from kbexpand.kb import import_checks
from kbexpand.kb.chunks import ChunkWriter, chunks
from kbexpand.model.kinds import untrained_model
from kbexpand.model.storage import save_model
from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.sources.corpus import CORPUS, Corpus, entity_table, write_part
from kbexpand.store import upkeep
from kbexpand.store.store import KB, Store
from kbexpand.store.verify import faults
from rig.processes import wait_until


@pytest.fixture
def catalogue(tmp_path):
    def ingest(descriptions, name="shop"):
        entities = [{"id": id_, "name": id_, "description": text} for id_, text in descriptions.items()]
        ingest_records([write_lines(tmp_path / "e.jsonl", entities)], [], tmp_path / name)
        return tmp_path / name

    return ingest


def outcomes(*arguments, **options):
    return {outcome: count for outcome, count in expand(*arguments, **options).counts.items() if count}


def test_an_entity_gets_the_same_row_online_and_in_a_batch(ray_node, tmp_path):
    ingest_records([SAMPLE / "entities.jsonl"], [SAMPLE / "documents.jsonl"], tmp_path / "corpus")
    expand(tmp_path / "corpus", tmp_path / "batch", workers=1)
    online = KnowledgeBase.create(tmp_path / "online")
    entities = list(Corpus.open(tmp_path / "corpus").read_entities())
    for entity in entities:
        online.register([entity])
    ids = [entity["id"] for entity in read_lines(SAMPLE / "entities.jsonl")]
    first, second = (Store(tmp_path / name).snapshot().get(ids) for name in ("batch", "online"))
    for id_ in ids:
        assert cosine(first[id_].vectors.description, second[id_].vectors.description) >= 0.999
        assert cosine(first[id_].vectors.hyperlink, second[id_].vectors.hyperlink) >= 0.999


def test_online_edits_and_deletions_survive_until_overwrite(catalogue, empty_kb, tmp_path):
    kb, corpus = tmp_path / "kb", catalogue({"a": "one", "b": "two", "c": "three"})
    assert outcomes(corpus, kb) == {"added": 3, "encoded": 3}
    empty_kb.register([{"id": "a", "name": "Edited"}, {"id": "new", "name": "New"}])
    version = empty_kb.delete("b")

    assert outcomes(corpus, kb, sync=True) == {"unchanged": 1, "kept_online": 2}
    assert (empty_kb.get("a").name, empty_kb.get("b"), empty_kb.info()["version"]) == (
        "Edited",
        None,
        version,
    )

    expand(corpus, kb, overwrite=True)
    assert (empty_kb.get("a").name, empty_kb.get("b").name) == ("a", "b")
    assert empty_kb.info()["sources"] == {"online": 1, "shop": 3}


def test_a_daily_update_touches_only_what_changed(catalogue, empty_kb, tmp_path):
    kb = tmp_path / "kb"
    empty_kb.register([{"id": "online", "name": "Online"}])
    expand(catalogue({"a": "one", "b": "two", "c": "three"}), kb)
    tomorrow, before = catalogue({"a": "one", "b": "changed", "d": "four"}, "tomorrow"), empty_kb.info()
    expected = {"added": 1, "changed": 1, "unchanged": 1, "removed": 1, "encoded": 2}

    with pytest.raises(InputError, match=r"remove 1 of the 3 .* --force"):
        expand(tomorrow, kb, source="shop", sync=True)
    assert outcomes(tomorrow, kb, source="shop", sync=True, dry_run=True) == expected
    assert empty_kb.info() == before

    assert outcomes(tomorrow, kb, source="shop", sync=True, force=True) == expected
    assert (empty_kb.get("b").description, empty_kb.get("c")) == ("changed", None)
    assert empty_kb.info()["sources"] == {"online": 1, "shop": 3}


def test_only_a_model_that_makes_the_same_rows_is_installed(catalogue, empty_kb, tiny_base, tmp_path):
    corpus, model = catalogue({}), untrained_model(tiny_base)
    (folder := tmp_path / "model").mkdir()
    model.config.trained = True
    model.scorer.threshold += 0.01
    save_model(model, folder)
    expand(corpus, tmp_path / "kb", str(folder))
    installed = empty_kb.info()
    assert installed["model"]["trained"]

    model.description.head.bias.data += 1
    save_model(model, folder)
    with pytest.raises(InputError, match="reencode"):
        expand(corpus, tmp_path / "kb", str(folder))
    assert empty_kb.info() == installed


@pytest.mark.slow
def test_a_killed_job_resumes_without_encoding_again(catalogue, tiny_base, tmp_path):
    kb, corpus = tmp_path / "kb", catalogue({f"e{n}": f"item number {n} " * 9 for n in range(6000)})
    command = ["expand", corpus, "--kb", kb, "--model", tiny_base, "--workers", 1]
    with running(*command, stderr=subprocess.DEVNULL) as job:
        wait_until(lambda: KB.holds(kb), job)
        store = Store(kb)
        wait_until(lambda: len(store.snapshot()), job)
        job.kill()
    counts = outcomes(corpus, kb)
    assert 0 < counts["unchanged"] < 6000
    assert counts["added"] == counts["encoded"] == 6000 - counts["unchanged"]
    assert len(store.snapshot()) == 6000
    assert list(faults(store)) == []


def test_a_loss_in_over_half_of_a_source_needs_force(run, empty_kb, tmp_path, monkeypatch):
    def update(header, rows, *flags):
        (path := tmp_path / "shop.csv").write_text("\n".join([header, *rows]))
        return run("expand", path, "--kb", tmp_path / "kb", "--sync", *flags)

    rows = [f"{n},name{n},about,tool" for n in range(100)]
    assert update(header := "id,name,description,kind", rows)[0] == 0
    before = empty_kb.info()
    for changed, loss in {
        "id,name,desc,kind": "empty the description of 100 of the 100",
        "id,name,description,type": "empty the attribute 'kind' of 100",
        "id,description,name,kind": "change the name of 100",
    }.items():
        status, _, error = update(changed, rows)
        assert status != 0 and loss in error and "--force" in error
    with monkeypatch.context() as patch:
        patch.setattr(import_checks, "_SAMPLE", 20)
        assert "description of about 100" in update("id,name,desc,kind", rows, "--dry-run")[2]
    blank = [row.replace("about", "") for row in rows]
    assert "description of 51 of" in update(header, blank[:51] + rows[51:])[2]
    assert empty_kb.info() == before
    assert update(header, blank[:50] + rows[50:])[0] == 0
    assert update("id,description,name,kind", rows, "--force")[0] == 0
    assert empty_kb.get("7").name == "about"


@pytest.mark.parametrize(
    ("large", "size", "commits"),
    [(100, 99, [3] * 7), (10, 99, [9, 9, 3]), (1, 99, [15, 6]), (10, 5, [5, 4, 5, 4, 3])],
)
def test_a_large_corpus_is_stored_in_fewer_commits(empty_kb, tmp_path, monkeypatch, large, size, commits):
    (folder := tmp_path / "corpus").mkdir()
    entities = [Entity(id=f"e{number:02}", name=f"Name {number}") for number in range(21)]
    for part in range(7):
        write_part(folder / "entities", part, entity_table(entities[3 * part : 3 * part + 3]))
    CORPUS.write(folder, name="shop", documents=0, entities=len(entities))
    monkeypatch.setattr(upkeep, "_LARGE_JOB", large)
    writer = ChunkWriter(tmp_path / "kb", "shop", "shop", overwrite=False, dry_run=False)
    for chunk in chunks(Corpus.open(folder), size):
        writer(chunk)
    snapshot = Store(tmp_path / "kb").snapshot()
    assert [len(fragment.current) for fragment in snapshot.fragments.values()] == commits
    assert [row.entity for row in snapshot.scan()] == entities
