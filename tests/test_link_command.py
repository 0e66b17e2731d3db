"""From a user's files to links: `expand FILE`, the formats of `link`, long runs, and `suggest`."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import document, read_lines, write_lines

from kbexpand import Linker
from kbexpand.kb.engine import Engine

PLANET = "Mercury is the planet nearest to the Sun."


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_expand_takes_a_file_and_syncs_by_its_name(run, empty_kb):
    rows = [f"{n:03};name{n}" for n in range(11)]
    Path("Shop.csv").write_text("\n".join(["SKU;name", *rows, rows[0]]))
    flags = "Shop.csv", "--kb", "kb", "--column", "id=SKU", "--json"
    status, _, error = run("expand", *flags)
    assert (status, "line 2 and at Shop.csv, line 13" in error) == (0, True)
    Path("Shop.csv").write_text("\n".join(["SKU;name", *rows[1:]]))
    assert json.loads(run("expand", *flags, "--sync")[1]).items() >= {"removed": 1, "encoded": 0}.items()
    assert (empty_kb.info()["sources"], empty_kb.get("007").name) == ({"Shop": 10}, "name7")

    Path("Shop.csv").write_text("SKU;name\n1;A\n\n1;B")
    status, _, error = run("expand", *flags)
    assert (status, "Shop.csv, line 2 and at Shop.csv, line 4" in error) == (2, True)


def test_users_text_stays_text_in_a_spreadsheet_and_a_terminal(run, sample_kb, sample_path):
    name = "=Zorb[bold]\x1b[2J"
    sample_kb.register(
        [{"id": "@z", "name": name, "location": {"lat": -1, "lon": 2}, "attributes": {"a": "+1"}}]
    )
    write_lines(Path("d.jsonl"), [{"id": "-d", **document(f"See {name} now.", name, "now")}])
    flags = "link", "d.jsonl", "--kb", sample_path, "--include", "A", "--format"
    linked, unlinked = csv.DictReader(run(*flags, "csv")[1].splitlines())
    guarded = {"document": "'-d", "mention": f"'{name}", "id": "'@z", "A": "'+1", "lat": "-1.0"}
    assert linked.items() >= guarded.items()
    assert (unlinked["mention"], unlinked["id"]) == ("now", "")
    given = run("link", "--kb", sample_path, "--format", "csv", "--text", "", "--text", PLANET, "d.jsonl")[1]
    assert [row[0] for row in csv.reader(given.splitlines())][:4] == ["document", "2", "2", "'-d"]
    for form, expected in (("table", "@z"), ("text", "[now → ?].")):
        out = run(*flags, form)[1]
        assert ("=Zorb[bold]�[2J" in out, expected in out) == (True, True)


class Run:
    """Three batches, the first and last with a bad line, of which the second can be made to fail."""

    def __init__(self, run, monkeypatch):
        self._run, self.batches, self.fail_at, link = run, 0, None, Engine.link_newest
        lines = [json.dumps({"id": n, **document("name1 é", "name1")}).encode() for n in range(6)]
        lines[1:1], lines[-1:-1] = [b"{broken"], [b'{"text": "\xe9"}']
        Path("d.jsonl").write_bytes(b"\n".join(lines))

        def counting(*arguments):
            self.batches += 1
            if self.batches == self.fail_at:
                raise KeyboardInterrupt
            return link(*arguments)

        monkeypatch.setattr(Engine, "link_newest", counting)
        monkeypatch.setattr("kbexpand.records.batches._DOCUMENTS", 3)

    def __call__(self, out, *flags, fail_at=None):
        self.batches, self.fail_at = 0, fail_at
        return self._run("link", "d.jsonl", "--kb", "kb", "--out", out, "--on-error", "skip", *flags)


@pytest.fixture
def long_run(run, monkeypatch, empty_kb):
    empty_kb.register([{"id": "a", "name": "name1"}])
    return Run(run, monkeypatch)


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_resumed_run_writes_what_a_whole_one_does(long_run, kind):
    assert long_run(f"whole.{kind}")[0] == 0
    assert long_run(f"cut.{kind}", fail_at=2)[0] == 130
    for name in (f"cut.{kind}", "cut.rejects.jsonl"):
        with Path(name).open("ab") as file:
            file.write(b'{"half a li')
    assert (long_run(f"cut.{kind}")[0], long_run.batches) == (0, 2)
    for suffix in (kind, "rejects.jsonl", f"{kind}.run"):
        assert Path(f"cut.{suffix}").read_bytes() == Path(f"whole.{suffix}").read_bytes()
    rejects = read_lines(Path("cut.rejects.jsonl"))
    assert [reject["place"] for reject in rejects] == ["d.jsonl, line 2", "d.jsonl, line 7"]


def test_a_run_records_each_version_and_does_not_resume_on_other_input(long_run, empty_kb):
    first = empty_kb.info()["version"]
    long_run("out.jsonl", fail_at=2)
    kept, original = Path("out.jsonl").read_bytes(), Path("d.jsonl").read_bytes()
    assert "flags are not the same" in long_run("out.jsonl", "--top-k", 2)[2]
    Path("d.jsonl").write_bytes(original.replace(b"name1", b"name2"))
    assert "have changed" in long_run("out.jsonl")[2]
    assert Path("out.jsonl").read_bytes() == kept

    Path("d.jsonl").write_bytes(original)
    second = empty_kb.register([{"id": "b", "name": "name2"}])
    long_run("out.jsonl")
    assert [d["kb_version"] for d in read_lines(Path("out.jsonl"))] == [first] * 2 + [second] * 4
    long_run("out.jsonl")  # A complete run is made again only for a newer version.
    assert [d["kb_version"] for d in read_lines(Path("out.jsonl"))] == [second] * 6
    assert "Resuming after 8" in long_run("out.jsonl")[2]
    Path("out.jsonl").write_text("my own notes")
    assert (long_run("out.jsonl")[0], Path("out.jsonl").read_text()) == (2, "my own notes")


def test_the_batch_linker_adds_columns_of_one_type(sample_path):
    linker = Linker(sample_path, "body", min_score=0.1)
    table = linker(pa.table({"body": [PLANET, None], "n": [1, 2]}))
    assert [[link["id"] for link in links] for links in table["links"].to_pylist()] == [
        ["Mercury (planet)", "Sun"],
        [],
    ]
    assert linker({"body": [""], "n": [3]}).schema == table.schema


def test_ray_gives_the_same_links_in_the_same_order(run, ray_node, empty_kb, monkeypatch):
    monkeypatch.setattr("kbexpand.records.batches._DOCUMENTS", 2)
    empty_kb.register([{"id": str(n), "name": f"name{n}"} for n in range(6)])
    write_lines(Path("d.jsonl"), [{"own": n, **document(f"name{n} x", f"name{n}")} for n in range(6)])
    flags = "link", "d.jsonl", "--kb", "kb", "--top-k", 2
    here, on_ray = run(*flags)[1], run(*flags, "--ray", "--workers", 1)[1]
    assert (len(here.splitlines()), here) == (6, on_ray)


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_suggested_drafts_are_ranked_and_link_once_expanded(run, sample_kb, sample_path, form):
    sample_kb.register([{"id": "Zorblax", "name": "Something else"}])
    texts = [
        "We met Ada Okafor at Zorblax Inc. in May. Later Okafor's team left Zorblax.",
        f"They thanked Okafor and the Quill Optics Board (QOB). {PLANET}",
        "It was written by Ada Okafor.",
    ]
    flags = *(word for text in texts for word in ("--text", text)), "--kb", sample_path
    Path(f"drafts.{form}").write_text(run("suggest", *flags, "--format", form)[1])
    assert json.loads(run("expand", f"drafts.{form}", "--kb", sample_path, "--json")[1])["added"] == 3
    person, firm, board = map(sample_kb.get, ("Ada Okafor", "Zorblax (2)", "Quill Optics Board"))
    assert (person.aliases, person.counts) == (["Okafor"], {"suggest": {"Ada Okafor": 2, "Okafor": 2}})
    assert (len(person.sentences), firm.aliases, board.aliases) == (4, ["Zorblax Inc."], ["QOB"])
    assert Path(f"drafts.{form}").read_text().index("Okafor") < Path(f"drafts.{form}").read_text().index(
        "Zorblax"
    )
    assert run("suggest", *flags)[1] == ""
