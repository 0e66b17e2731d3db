"""Several sources in one knowledge base: shared ids, dated files, and imports that run at once."""

import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import S3, document, write_lines

from kbexpand import Entity, InputError, KnowledgeBase
from kbexpand.files import locks
from kbexpand.files.s3 import any_path
from kbexpand.kb.chunks import ChunkWriter
from kbexpand.kb.incoming import Claim
from kbexpand.kb.rollback import roll_back
from kbexpand.kb.writer import Writer
from kbexpand.pipelines import expand as expanding
from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.records.errors import StorageError
from kbexpand.records.labels import LABEL_PREFIX
from kbexpand.sources.corpus import CORPUS, entity_table, write_part
from kbexpand.store.store import Store
from rig.s3 import BUCKET

PLANTS = {"1": "Rose", "2": "Fern", "3": "Ivy"}
TOOLS = {"1": "Hammer", "2": "Saw", "3": "Drill"}


@pytest.fixture
def import_file(run, empty_kb, tmp_path):
    """A call writes a table of these names by id, imports it, and gives the status and the errors."""

    def call(name, names, *flags):
        path = tmp_path / f"{name}.csv"
        path.write_text("id,name\n" + "".join(f"{id_},{name}\n" for id_, name in names.items()))
        status, _, error = run("expand", path, "--kb", tmp_path / "kb", *flags)
        return status, error

    return call


def stock(numbers):
    return {str(n): f"Item {n}" for n in numbers}


def stored(path):
    return {row.id: (row.source, row.entity.name) for row in Store(path).snapshot().scan() if row.entity}


def filed(source, names, prefix=""):
    return {prefix + id_: (source, name) for id_, name in names.items()}


def advice(error):
    """The flags that an error names, in its order."""
    return [shlex.split(flags) for flags in error.split("`")[1::2]]


def corpus_of(folder, names):
    folder.mkdir()
    write_part(folder / "entities", 0, entity_table(Entity(id=id_, name=name) for id_, name in names.items()))
    CORPUS.write(folder, name=folder.name, documents=0, entities=len(names))
    return folder


def test_another_catalogue_s_ids_are_refused_until_they_get_a_prefix(import_file, empty_kb, tmp_path):
    import_file("plants", PLANTS)
    before = empty_kb.info()
    for flags in ([], ["--force"], ["--overwrite"], ["--dry-run"], ["--take-over", "trees"]):
        status, error = import_file("tools", TOOLS | {"4": "Axe"}, *flags)
        assert (status, empty_kb.info()) == (2, before)
    assert "3 of the 4 ids of 'tools' already belong to 'plants'" in error
    assert advice(error) == [["--id-prefix", "tools:"], ["--take-over", "plants"]]

    assert import_file("tools", TOOLS | {"4": "Axe"}, "--id-prefix", "t/")[0] == 0
    assert import_file("tools", TOOLS, "--id-prefix", "t/", "--sync", "--force")[0] == 0
    assert stored(tmp_path / "kb") == filed("plants", PLANTS) | filed("tools", TOOLS, "t/")


def test_a_forgotten_prefix_is_named(import_file):
    import_file("tools", TOOLS, "--id-prefix", "T")
    status, error = import_file("tools", TOOLS)
    assert (status, advice(error)) == (2, [["--id-prefix", "T"]])


def test_a_prefix_reaches_the_redirects_of_a_corpus(run, empty_kb, tmp_path):
    (path := tmp_path / "terms.obo").write_text("[Term]\nid: A:1\nname: pain\nalt_id: A:2\n")
    assert run("expand", path, "--kb", tmp_path / "kb", "--id-prefix", "x:")[0] == 0
    assert (empty_kb.get("x:A:2").id, empty_kb.get("A:2")) == ("x:A:1", None)


def test_taking_over_moves_only_the_file_s_ids_and_keeps_their_edits(import_file, empty_kb, tmp_path):
    import_file("drafts", PLANTS)
    empty_kb.edit("1", add_aliases=["Rosa"])
    shop = {"1": "Rose", "8": "Pot", "9": "Soil"}
    flags = advice(import_file("shop", shop, "--sync")[1])[0]
    assert (flags, import_file("shop", shop, "--sync", *flags)[0]) == (["--take-over", "drafts"], 0)
    assert stored(tmp_path / "kb") == filed("drafts", PLANTS) | filed("shop", shop)
    assert empty_kb.get("1").aliases == ["Rosa"]


def test_another_source_does_not_inherit_edits_that_wait_for_their_entity(import_file, empty_kb):
    import_file("plants", PLANTS)
    empty_kb.edit("3", add_aliases=["Hedera"])
    import_file("plants", {"1": "Rose", "2": "Fern"}, "--sync", "--force")
    status, error = import_file("tools", {"3": "Drill", "4": "Axe"})
    assert (status, "'plants'" in error, empty_kb.get("3")) == (2, True, None)


def test_another_catalogue_in_a_file_of_the_same_name_is_refused(import_file, tmp_path):
    import_file("data", PLANTS)
    status, error = import_file("data", TOOLS)
    assert (status, "another --source" in error, stored(tmp_path / "kb")) == (2, True, filed("data", PLANTS))


def test_the_next_day_s_file_is_told_which_source_to_give(import_file, tmp_path):
    import_file("stock-03-01", stock(range(20)), "--sync")
    status, error = import_file("stock-03-02", stock(range(1, 21)), "--sync")
    assert (status, advice(error)[0]) == (2, ["--source", "stock-03-01"])
    assert import_file("stock-03-02", stock(range(1, 21)), "--sync", *advice(error)[0])[0] == 0
    assert stored(tmp_path / "kb") == filed("stock-03-01", stock(range(1, 21)))


def test_a_catalogue_that_is_split_over_dated_sources_is_joined(import_file, empty_kb, tmp_path):
    store, installed = empty_kb._engine.store, empty_kb._engine.installed
    for day in (1, 2, 3):  # The first release let each day's file take every id that it had.
        counts = {f"stock-03-0{day}": {"Item": 1}}
        entities = [Entity(id=id_, name=name, counts=counts) for id_, name in stock(range(day, 40)).items()]
        Writer(store, installed, f"stock-03-0{day}", claim=Claim(("*",))).put(entities)
    import_file("stock-berlin", {"b": "Berlin's"})
    empty_kb.edit("1", add_aliases=["One"])
    empty_kb.edit("7", add_aliases=["Seven"])
    empty_kb.teach([document("The eighth", "eighth", entity="8")])

    status, error = import_file("stock-03-04", today := stock(range(4, 41)), "--sync")
    flags = advice(error)[0]
    assert (status, flags) == (2, ["--source", "stock", "--sync", "--former-source", "stock-??-??"])
    assert import_file("stock-03-04", today, *flags[:2], *flags[3:])[0] == 2
    assert "over a tenth" in import_file("stock-03-04", stock(range(9, 41)), *flags)[1]
    split, version = stored(tmp_path / "kb"), empty_kb.info()["version"]
    assert import_file("stock-03-04", today, *flags)[0] == 0
    roll_back(store, version + 1, empty_kb.info()["version"], "stock")
    assert stored(tmp_path / "kb") == split
    assert import_file("stock-03-04", today, *flags)[0] == 0
    assert stored(tmp_path / "kb") == filed("stock", today) | filed("stock-berlin", {"b": "Berlin's"})
    assert (empty_kb.get("7").aliases, len(empty_kb.labels("8"))) == (["Seven"], 1)

    assert advice(import_file("stock-03-05", today, "--sync")[1])[0] == ["--source", "stock"]
    assert import_file("stock-03-05", today | stock([1]), "--source", "stock", "--sync")[0] == 0
    assert empty_kb.get("1").aliases == ["One"]


def test_links_that_were_counted_under_a_former_name_are_not_counted_twice(empty_kb, tmp_path):
    entities = write_lines(tmp_path / "e.jsonl", [{"id": "a", "name": "A"}])
    documents = write_lines(tmp_path / "d.jsonl", [document("An A.", "A.", entity="a")])
    ingest_records([entities], [documents], tmp_path / "corpus")
    expand(tmp_path / "corpus", tmp_path / "kb", source="monday")
    expand(tmp_path / "corpus", tmp_path / "kb", source="shop", sync=True, former=["monday"])
    assert list(empty_kb.get("a").counts) == ["shop"]


def test_a_sync_that_drops_the_survivor_of_a_merge_keeps_the_other(import_file, empty_kb):
    import_file("plants", PLANTS)
    empty_kb.merge("1", "2")
    assert import_file("plants", {"1": "Rose", "3": "Ivy"}, "--sync", "--force")[0] == 0
    assert (empty_kb.get("1").id, empty_kb.get("1").name) == ("1", "Rose")


def test_a_reserved_id_is_refused_before_anything_is_written(run, import_file, empty_kb, tiny_base, tmp_path):
    names, before = stock(range(3)) | {f"{LABEL_PREFIX}x": "Reserved"}, empty_kb.info()
    status, error = import_file("shop", names)
    assert (status, "shop.csv, line 5" in error) == (2, True)
    assert import_file("shop", PLANTS, "--id-prefix", LABEL_PREFIX)[0] == 2
    corpus = corpus_of(tmp_path / "corpus", stock(range(600)) | names)
    for kb in ("kb", "new"):
        assert run("expand", corpus, "--kb", tmp_path / kb, "--model", tiny_base)[0] == 2
    assert (empty_kb.info(), (tmp_path / "new").exists()) == (before, False)


@pytest.mark.parametrize("fault", [InputError("bad"), PermissionError(13, "Permission denied", "file")])
def test_a_failure_after_the_first_write_does_not_exit_2(import_file, empty_kb, monkeypatch, fault):
    def fail(*_):
        raise fault

    monkeypatch.setattr(expanding, "finish", fail)
    status, error = import_file("plants", PLANTS)
    assert (status, "what it had written stays" in error, empty_kb.get("1").name) == (1, True, "Rose")


def test_ids_that_another_source_imports_meanwhile_are_left_alone(import_file, tmp_path, monkeypatch):
    write_chunk = ChunkWriter.__call__

    def after_the_plants(writer, chunk):
        if writer.source == "tools":
            expand(corpus_of(tmp_path / "plants", PLANTS), tmp_path / "kb")
        return write_chunk(writer, chunk)

    monkeypatch.setattr(ChunkWriter, "__call__", after_the_plants)
    status, error = import_file("tools", TOOLS | {"4": "Axe"}, "--sync")
    assert (status, "imported 3 of these ids meanwhile" in error) == (1, True)
    assert stored(tmp_path / "kb") == filed("plants", PLANTS) | filed("tools", {"4": "Axe"})


def test_a_corpus_that_is_replaced_during_its_import_removes_nothing(run, import_file, tmp_path, monkeypatch):
    import_file("plants", PLANTS)
    corpus, write_chunk = corpus_of(tmp_path / "plants", {"1": "Rose", "2": "Fern"}), ChunkWriter.__call__

    def after_another_ingest(writer, chunk):
        ingest_records([tmp_path / "plants.csv"], [], corpus)
        return write_chunk(writer, chunk)

    monkeypatch.setattr(ChunkWriter, "__call__", after_another_ingest)
    status, _, error = run("expand", corpus, "--kb", tmp_path / "kb", "--sync", "--force")
    assert (status, "was replaced" in error, stored(tmp_path / "kb")) == (1, True, filed("plants", PLANTS))


@pytest.fixture(params=["disk", S3])
def path(request, tmp_path, monkeypatch):
    if request.param == "disk":
        return tmp_path / "kb"
    request.getfixturevalue("s3")
    monkeypatch.setattr(locks, "LEASE_SECONDS", 2)
    return any_path(f"s3://{BUCKET}/{tmp_path.name}/kb")


def test_two_syncs_of_one_source_take_turns(path, tiny_base, tmp_path, monkeypatch):
    KnowledgeBase.create(str(path), tiny_base)
    first, second = (corpus_of(tmp_path / f"c{n}", stock([0, n])) for n in (1, 2))
    writing, waiting, write_chunk = threading.Event(), threading.Event(), ChunkWriter.__call__

    def once_the_other_waits(writer, chunk):
        writing.set()
        assert waiting.wait(60)
        return write_chunk(writer, chunk)

    monkeypatch.setattr(ChunkWriter, "__call__", once_the_other_waits)
    monkeypatch.setattr(locks.log, "info", lambda *_: waiting.set())
    monkeypatch.setattr(locks, "LEASE_SECONDS", 10)
    with ThreadPoolExecutor(1) as pool:
        earlier = pool.submit(expand, first, path, source="shop", sync=True)
        assert writing.wait(60)
        expand(second, path, source="shop", sync=True, force=True)
        earlier.result()
    assert stored(path) == filed("shop", stock([0, 2]))


def test_a_living_holder_keeps_its_lock_and_a_killed_one_loses_it(path):
    program = (
        "import sys; from kbexpand.files import locks, s3; locks.LEASE_SECONDS = 1\n"
        "with locks.locked(s3.any_path(sys.argv[1]), ''): print(flush=True); input()"
    )
    command = [sys.executable, "-c", program, str(path / "lock")]
    taken = threading.Event()

    def take():
        with locks.locked(path / "lock", "Waiting"):
            taken.set()

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        threading.Thread(target=take, daemon=True).start()
        was_taken = taken.wait(3)
        holder.kill()
    assert (was_taken, taken.wait(60)) == (False, True)


@pytest.mark.parametrize("path", [S3], indirect=True)
def test_an_import_that_has_lost_its_lock_removes_nothing(path, tiny_base, tmp_path, monkeypatch):
    expand(corpus_of(tmp_path / "plants", PLANTS), path, tiny_base)
    write_chunk = ChunkWriter.__call__

    def after_a_long_pause(writer, chunk):
        (lock,) = (path / "locks").files()
        (path / "locks" / lock).write_bytes(b"another holder")
        return write_chunk(writer, chunk)

    monkeypatch.setattr(ChunkWriter, "__call__", after_a_long_pause)
    with pytest.raises(StorageError, match="another took its lock"):
        expand(corpus_of(tmp_path / "fewer", {"1": "Rose"}), path, source="plants", sync=True, force=True)
    assert stored(path) == filed("plants", PLANTS)
