"""An output replaces only files that kbexpand wrote, and only once the new one is whole."""

import json
import os
import shutil
import tarfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import ROOT, document, read_lines, write_lines

from kbexpand import KnowledgeBase
from kbexpand.files.s3 import any_path, files_under
from kbexpand.kb.engine import Engine
from kbexpand.model.manifest import MODEL
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import CORPUS
from kbexpand.store.store import Store
from rig.s3 import BUCKET

INGEST = "ingest", "records", "--entities", "e.jsonl", "--out"
LINK = "link", "d.jsonl", "--kb", "kb"
DOCUMENTS = [{"id": n, **document("name1 x", "name1", entity="other")} for n in range(6)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(Path("e.jsonl"), [{"id": "a", "name": "name1"}])
    write_lines(Path("d.jsonl"), DOCUMENTS)


@pytest.fixture
def kb(empty_kb):
    empty_kb.register([{"id": "a", "name": "name1"}, {"id": "other", "name": "name2"}])
    return empty_kb


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@contextmanager
def redirected(number, descriptor):
    saved = os.dup(number)
    os.dup2(descriptor, number)
    try:
        yield
    finally:
        os.dup2(saved, number)
        os.close(saved)
        os.close(descriptor)


def piped(content):
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    return redirected(0, reading)


@contextmanager
def before_batch(number, action):
    """Documents are linked two at a time, and `action` is called before this batch."""
    link, calls = Engine.link_newest, []

    def counted(*arguments):
        calls.append(None)
        if len(calls) == number:
            action()
        return link(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "link_newest", counted)
        patch.setattr("kbexpand.records.batches._DOCUMENTS", 2)
        yield calls


def linked_ids(name):
    return {(linked["mentions"][0]["link"] or {}).get("id") for linked in read_lines(Path(name))}


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "name", ["notes.txt", "entities/part-00000.old.parquet", "a/b/kb/kb.json", ".git/HEAD"]
)
def test_a_corpus_that_holds_a_foreign_file_is_not_replaced(run, name):
    assert [run(*INGEST, "corpus")[0] for _ in range(2)] == [0, 0]
    Path("corpus", name).parent.mkdir(parents=True, exist_ok=True)
    Path("corpus", name).write_text("mine")
    before = contents()
    status, _, error = run(*INGEST, "corpus")
    assert (status, f"holds {name}" in error, contents()) == (2, True, before)


@pytest.mark.parametrize(
    "sample", sorted((ROOT / "tests" / "formats").glob("[0-9]*.tar.xz")), ids=lambda p: p.name
)
@pytest.mark.parametrize(("kind", "name"), [(CORPUS, "corpus"), (MODEL, "model")], ids=["corpus", "model"])
def test_an_earlier_release_s_folder_is_replaced_and_what_arrives_meanwhile_is_kept(sample, kind, name):
    with tarfile.open(sample) as archive:
        archive.extractall("old", filter="data")
    folder = Path("old", name)
    folder.chmod(0o700)
    (folder / ".DS_Store").write_text("a view")
    with kind.writing(folder) as draft:
        kind.write(draft)
        (folder / "late").mkdir()
        (folder / "late" / "notes.txt").write_text("mine")
    assert set(files_under(folder)) == {kind.manifest, ".DS_Store", "late/notes.txt"}
    assert (folder.stat().st_mode & 0o777, list(Path("old").glob(f"*{name}.*"))) == (0o700, [])
    with pytest.raises(InputError, match=r"holds late/notes\.txt"):
        kind.check_target(folder)


def test_a_folder_that_takes_the_place_during_a_job_is_set_aside():
    with MODEL.writing(Path("model")) as draft:
        MODEL.write(draft)
        Path("model").mkdir()
        Path("model/tokenizer.json").write_text("mine")
    assert [path.read_text() for path in Path().glob("model.earlier-*/*")] == ["mine"]


def test_in_s3_too_foreign_files_stay(s3, run):
    folder = any_path(f"s3://{BUCKET}/{uuid.uuid4().hex}")
    assert [run(*INGEST, folder)[0] for _ in range(2)] == [0, 0]
    notes = CORPUS.content(folder) / "entities/notes.txt"
    with CORPUS.writing(folder) as draft:
        CORPUS.write(draft)
        notes.write_bytes(b"mine")
    assert (notes.read_bytes(), "entities/notes.txt, which" in run(*INGEST, folder)[2]) == (b"mine", True)
    for name in ("kb.json", "entities.lance/data"):
        (folder / "kb" / name).write_bytes(b"{}")
    assert "inside the knowledge base" in run(*INGEST, folder / "kb/deep/corpus")[2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("link d.jsonl --kb kb --rejects mine.jsonl", "mine.jsonl exists"),
        ("link d.jsonl --kb kb --on-error skip", "rejects.jsonl exists"),
        ("link d.jsonl --kb kb --on-error skip --out o.csv --overwrite", "o.rejects.jsonl exists"),
        ("link d.jsonl --kb kb --out jog --overwrite", "jog.run exists"),
        ("link d.jsonl --kb kb --out new --rejects new.run", "would write over"),
        ("link d.jsonl --kb kb --out hard --overwrite", "would write over d.jsonl"),
        ("link d.jsonl --kb kb --out soft --overwrite", "would write over d.jsonl"),
        ("link - --kb kb --out d.jsonl --overwrite", "would write over standard input"),
        ("link --kb kb --out hard --overwrite", "would write over standard input"),
        ("link d.jsonl --kb kb --out kb/kb.json --overwrite", "inside the knowledge base"),
        ("link d.jsonl --kb kb --out inner/new/o.jsonl", "inside the knowledge base"),
        ("link d.jsonl --kb kb --rejects kb/r.jsonl", "inside the knowledge base"),
        ("link d.jsonl --kb kb --out s3://bucket/o.jsonl", "a file on this machine"),
        ("evaluate d.jsonl --kb kb --errors mine.jsonl", "mine.jsonl exists"),
        ("evaluate d.jsonl --kb kb --report mine.jsonl", "mine.jsonl exists"),
        ("evaluate - --kb kb --errors hard", "would write over standard input"),
        ("evaluate d.jsonl --kb kb --errors new --report new", "would write over"),
        ("evaluate d.jsonl --kb kb --report kb/report.html", "inside the knowledge base"),
        ("finetune d.jsonl --kb kb --out kb/models/tuned", "inside the knowledge base"),
        ("finetune d.jsonl --kb kb --out model", "holds notes.txt"),
        ("train-places d.jsonl --model model --out model", "would write over model"),
        ("ingest records --entities e.jsonl --out kb/corpus", "inside the knowledge base"),
        ("ingest records --entities . --out corpus", "would be written into ."),
        ("reencode --kb kb --out kb/new", "inside the knowledge base"),
    ],
)
def test_an_output_in_the_wrong_place_is_refused_before_any_work(run, empty_kb, command, message):
    Path("model").mkdir()
    MODEL.write(Path("model"))
    for name in ("mine.jsonl", "rejects.jsonl", "o.rejects.jsonl", "jog.run", "model/notes.txt"):
        write_lines(Path(name), [{"place": "Paris"}])
    Path("hard").hardlink_to("d.jsonl")
    Path("soft").symlink_to("d.jsonl")
    Path("inner").symlink_to("kb/models")
    before = contents()
    with redirected(0, os.open("d.jsonl", os.O_RDONLY)):
        status, out, error = run(*command.split())
    assert message in error
    assert (status, out, contents()) == (2, "", before)


@pytest.mark.parametrize(
    ("command", "target"),
    [
        (LINK, "d.jsonl"),
        (("suggest", ".", "--kb", "kb"), "e.jsonl"),
        (("export", "--kb", "kb"), "kb/kb.json"),
    ],
)
def test_standard_output_is_an_output_too(run, kb, command, target):
    before = contents()
    with redirected(1, os.open(target, os.O_WRONLY | os.O_APPEND)):
        status, _, error = run(*command)
    assert (status, "error: standard output" in error, contents()) == (2, True, before)


def test_a_catalogue_called_kb_json_makes_no_knowledge_base(run):
    Path("kb.json").write_text("[]")
    assert run(*INGEST, "corpus")[0] == 0


def test_our_own_lists_and_reports_are_replaced(run, kb):
    evaluate = "evaluate", "d.jsonl", "--kb", "kb", "--errors", "errors.jsonl", "--report", "report.html"
    assert run(*evaluate)[0] == 0
    write_lines(Path("d.jsonl"), DOCUMENTS[:2])
    assert (run(*evaluate)[0], len(read_lines(Path("errors.jsonl")))) == (0, 2)
    assert "in 2 documents" in Path("report.html").read_text()
    assert run(*evaluate[:4], "--errors", "/dev/null")[0] == 0

    for out, rejects in (((), Path("rejects.jsonl")), (("--out", "o.jsonl"), Path("o.rejects.jsonl"))):
        for bad in (2, 1, 0):
            write_lines(Path("d.jsonl"), [*DOCUMENTS, *[{}] * bad])
            assert run(*LINK, "--on-error", "skip", *out)[0] == 0
            assert len(read_lines(rejects)) == bad if bad else not rejects.exists()


@pytest.mark.parametrize("flags", [(), ("--on-error", "skip"), ("--only-changed",)])
@pytest.mark.parametrize("content", [b"", b'{"text": 1}\n'])
def test_a_finished_output_survives_an_empty_or_bad_pipe(run, kb, content, flags):
    command = "link", "-", "--kb", "kb", "--out", "o.jsonl", *flags
    with piped(Path("d.jsonl").read_bytes()):
        assert run(*command)[0] == 0
    before = contents()
    with piped(content):
        assert (run(*command)[0], contents()) == (2, before)
    with piped(b'{"text": "name1"}\n'):
        assert (run(*command)[0], len(read_lines(Path("o.jsonl")))) == (0, 1)


@pytest.mark.parametrize("flags", [(), ("--overwrite",)])
def test_an_output_stays_until_the_run_that_replaces_it_is_complete(run, kb, flags):
    Path("o.jsonl").symlink_to("real.jsonl")
    run(*LINK, "--out", "o.jsonl")
    Path("real.jsonl").chmod(0o600)
    earlier = Path("o.jsonl").read_bytes()
    version = kb.register([{"id": "b", "name": "name3"}])
    with before_batch(3, interrupt):
        assert (run(*LINK, "--out", "o.jsonl", *flags)[0], Path("o.jsonl").read_bytes()) == (130, earlier)
    with before_batch(0, None) as batches:
        assert (run(*LINK, "--out", "o.jsonl")[0], len(batches)) == (0, 2)  # The last is empty.
    assert [linked["kb_version"] for linked in read_lines(Path("real.jsonl"))] == [version] * 6
    assert (Path("real.jsonl").stat().st_mode & 0o777, list(Path().glob(".*"))) == (0o600, [])


def test_an_output_that_its_user_corrected_is_no_longer_ours(run, kb):
    out = Path("o.jsonl")
    run(*LINK, "--out", out)
    written = out.read_bytes()
    corrected = written.replace(b'"id":"a"', b'"id":"z"', 1)
    version = kb.register([{"id": "b", "name": "name3"}])
    out.write_bytes(corrected)
    assert (run(*LINK, "--out", out)[0], out.read_bytes()) == (2, corrected)

    out.write_bytes(written)
    with before_batch(2, lambda: out.write_bytes(corrected)):
        assert (run(*LINK, "--out", out)[0], out.read_bytes()) == (2, corrected)
    out.rename("corrected.jsonl")
    with before_batch(0, None):
        assert "Resuming after 6" in run(*LINK, "--out", out)[2]
    assert [linked["kb_version"] for linked in read_lines(out)] == [version] * 6


@pytest.mark.parametrize("flags", [(), ("--only-changed",)])
def test_a_run_knows_a_restored_knowledge_base_of_the_same_version(run, kb, flags):
    shutil.copytree("kb", "backup")
    kb.register([{"id": "b", "name": "name3"}])
    run(*LINK, "--out", "o.jsonl")
    with before_batch(2, interrupt):
        run(*LINK, "--out", "cut.jsonl")
    assert "a" in linked_ids("o.jsonl")
    shutil.rmtree("kb")
    Path("backup").rename("kb")
    KnowledgeBase("kb").delete("a")
    assert run(*LINK, "--out", "o.jsonl", *flags)[0] == 0
    assert "a" not in linked_ids("o.jsonl")
    assert "restored or rebuilt" in run(*LINK, "--out", "cut.jsonl", *flags)[2]


def test_a_version_that_changed_nothing_leaves_a_run_finished(run, kb):
    run(*LINK, "--out", "o.jsonl")
    written = Path("o.jsonl").read_bytes()
    Store(Path("kb")).configure({"note": "a version with no change"})
    assert "Resuming after 6" in run(*LINK, "--out", "o.jsonl")[2]
    assert Path("o.jsonl").read_bytes() == written


def test_an_earlier_release_s_run_resumes(run, kb):
    with before_batch(2, interrupt):
        run(*LINK, "--out", "o.jsonl")
    record = json.loads(Path("o.jsonl.run").read_text())
    released = "settings kb_versions current_at documents rejected digest out_bytes rejects_bytes complete"
    Path("o.jsonl.run").write_text(json.dumps({key: record[key] for key in released.split()}))
    assert "Resuming after 2" in run(*LINK, "--out", "o.jsonl")[2]
    assert [linked["id"] for linked in read_lines(Path("o.jsonl"))] == list(range(6))
