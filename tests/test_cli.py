import json
import subprocess
import sys

import pytest
from helpers import document, write_lines

from rig.processes import PROGRAM

PLANET = "😀 Mercury is the planet nearest to the Sun."


def test_the_demo_links_a_new_entity_and_leaves_its_namesake_alone():
    result = subprocess.run([*PROGRAM, "demo"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "raylet" not in result.stdout
    assert "Warning" not in result.stderr
    before, after = result.stdout.split("PUT ")
    assert "-> no link" in before
    assert "-> Project Mercury" not in before
    assert (after.count("-> Project Mercury"), after.count("-> Mercury (planet)")) == (2, 1)


def test_link_reads_a_pipe_keeps_other_fields_and_starts_no_ray(sample_path):
    given = {"id": 7, "author": {"name": "東"}, **document(PLANET, "Sun", "Mercury", note=None)}
    program = "import sys; from kbexpand.cli.main import main; main(); assert 'ray' not in sys.modules"
    command = [sys.executable, "-c", program, "link", "-", "--kb", sample_path]
    result = subprocess.run(command, input=json.dumps(given).encode(), capture_output=True, check=True)
    linked = json.loads(result.stdout)
    assert [mention.pop("link")["id"] for mention in linked["mentions"]] == ["Sun", "Mercury (planet)"]
    assert (linked, result.stderr) == (given, b"")


def test_link_takes_its_options_as_flags(run, sample_kb, sample_path, tmp_path):
    sample_kb.register([{"id": "m", "name": "Mercury", "attributes": {"kind": "a=b", "size": 1}}])
    flags = "--source online --where kind=a=b --where kind=c --include size --top-k 3 --explain --min-score 1"
    documents = write_lines(tmp_path / "d.jsonl", [document(PLANET, "Mercury")])
    (mention,) = json.loads(run("link", documents, "--kb", sample_path, *flags.split())[1])["mentions"]
    (only,) = mention["alternatives"]
    assert (mention["link"], only["id"], only["attributes"]) == (None, "m", {"size": 1})
    assert only["explanation"]["known_name"] > 0


def test_evaluate_counts_a_null_link_as_wrong(run, sample_path, tmp_path):
    documents = [
        document(PLANET, "Mercury", entity="Mercury (planet)"),
        document(PLANET, "Sun", entity="Mercury (planet)"),
        document(PLANET, "nearest", entity="absent"),
        document(PLANET, "Sun"),
        {"text": " "},
    ]
    status, out, _ = run(
        "evaluate", write_lines(tmp_path / "d.jsonl", documents), "--kb", sample_path, "--json"
    )
    expected = {"documents": 5, "mentions": 3, "accuracy": 1 / 3, "precision": 1 / 2, "f1": 2 / 5}
    assert status == 0
    assert json.loads(out).items() >= expected.items()


def test_info_and_verify_describe_a_knowledge_base(run, sample_path, sample_kb):
    version = sample_kb.delete("Sun")
    assert json.loads(run("info", "--kb", sample_path, "--json")[1]).items() >= {"entities": 30}.items()
    assert run("verify", "--kb", sample_path)[:2] == (0, f"ok: 30 entities at version {version}\n")

    (weights,) = sample_path.rglob("model.safetensors")
    with weights.open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"oops")
    status, out, _ = run("verify", "--kb", sample_path)
    assert (status, "is damaged" in out) == (1, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("link missing.jsonl --kb kb", "missing.jsonl: no such file"),
        ("link malformed.jsonl --kb kb", "malformed.jsonl, line 2: not valid JSON"),
        ("evaluate span.jsonl --kb kb", "span.jsonl, line 1: mentions[0]: the span 0..9"),
        ("link good.jsonl --kb kb --min-score 80", "min_score"),
        ("evaluate good.jsonl --kb kb --errors good.jsonl", "would write over"),
        ("link good.jsonl --kb .", ". is not a knowledge base"),
        ("info --kb nowhere", "nowhere is not a knowledge base: it does not exist"),
        ("serve --kb .", ". is not a knowledge base"),
        ("ingest records --entities blank.jsonl --out corpus", "blank.jsonl, line 1: name: is blank"),
        ("ingest records --entities blank.jsonl --out kb", "kb exists and is not a corpus"),
        ("ingest wikipedia good.jsonl --out corpus", "good.jsonl"),
        ("train kb --out model", "kb is not a corpus"),
        ("train kb --out model --config cold", "cold: no such recipe"),
        ("expand . --kb kb", ". is not a corpus"),
    ],
)
def test_bad_input_exits_2_with_its_place_and_changes_nothing(
    run, empty_kb, tmp_path, monkeypatch, command, message
):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "good.jsonl", [{"text": "a"}])
    write_lines(tmp_path / "span.jsonl", [{"text": "a", "mentions": [{"start": 0, "end": 9}]}])
    write_lines(tmp_path / "blank.jsonl", [{"id": "a", "name": " "}])
    (tmp_path / "malformed.jsonl").write_text('{"text": "a"}\n{"text": \n')
    before = sorted(tmp_path.rglob("*"))
    status, out, error = run(*command.split())
    assert (status, out) == (2, "")
    assert message in error
    assert sorted(tmp_path.rglob("*")) == before
