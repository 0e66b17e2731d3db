import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest
from helpers import document, write_lines
from reference import commands

from kbexpand.cli.app import parse
from rig.processes import PROGRAM

PLANET = "😀 Mercury is the planet nearest to the Sun."


def test_link_reads_a_pipe_keeps_other_fields_and_imports_no_ray_or_sympy(sample_path):
    given = {"id": 7, "author": {"name": "東"}, **document(PLANET, "Sun", "Mercury", note=None)}
    check = "assert not {'ray', 'sympy'} & sys.modules.keys()"
    program = f"import sys; from kbexpand.cli.main import main; main(); {check}"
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
    assert only["explanation"]["same_name"] > 0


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


def test_the_report_has_its_plots_and_the_most_confident_errors_first(run, sample_path, tmp_path):
    documents = [
        document(PLANET, "Mercury", entity="Mercury (planet)"),
        document("It is <b>nearest</b>.", "nearest", entity="Sun"),
        document(f"<script>{PLANET}", "Mercury", entity="Sun"),
    ]
    labelled, report = write_lines(tmp_path / "d.jsonl", documents), tmp_path / "report.html"
    assert run("evaluate", labelled, "--kb", sample_path, "--report", report)[0] == 0
    page = report.read_text()
    assert (page.count("<svg"), "1 of 3 mentions" in page, "33.3%" in page) == (2, True, True)
    assert page.index("&lt;script&gt;") < page.index("&lt;b&gt;[nearest]")


def test_help_needs_neither_torch_nor_ray_and_every_example_is_a_command():
    program = (
        "import sys; sys.modules.update(torch=None, ray=None); from kbexpand.cli.main import main; main()"
    )
    assert "--on-error" in subprocess.check_output([sys.executable, "-c", program, "link", "-h"], text=True)
    examples = [
        (command.default_command, example)
        for _, command in commands()
        for example in re.findall(r"^ +kbexpand ([^>\n]*)", command.default_command.__doc__, re.MULTILINE)
    ]
    assert len(examples) > 10
    for function, example in examples:
        assert parse(shlex.split(example))[0] is function


@pytest.mark.parametrize(
    ("words", "name", "value"),
    [
        ("link a --kb kb b", "documents", ["a", "b"]),
        ("link - --kb kb", "documents", ["/dev/stdin"]),
        ("teach a --linked-from - --kb kb", "linked_from", ["/dev/stdin"]),
        ("link --kb kb --text '- a' --text '[\"b\"]' --text none", "text", ["- a", '["b"]', "none"]),
        ("link --kb kb --bbox -74,40,-73,41", "bbox", ["-74.0", "40.0", "-73.0", "41.0"]),
        ("ingest records --entities a b --entities c --out d", "entities", ["a", "b", "c"]),
        ("ingest wikidata a --language DE,en --language fr --out d", "language", ["de", "en", "fr"]),
        ("job submit --no-wait -- info --kb kb --json", "command", ["info", "--kb", "kb", "--json"]),
    ],
)
def test_values_reach_a_command_as_they_were_typed(words, name, value):
    assert list(map(str, parse(shlex.split(words))[1].arguments[name])) == value


def test_the_program_tells_its_version(run):
    assert run("--version")[:2] == (0, f"kbexpand {version('kbexpand')}\n")


@pytest.mark.parametrize(
    ("library", "command", "extra"),
    [("osmium", "ingest osm a.osm --out corpus", "osm"), ("pyoxigraph", "expand a.ttl --kb kb", "rdf")],
)
def test_a_source_whose_extra_is_missing_names_the_install_command(
    run, monkeypatch, tmp_path, library, command, extra
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.ttl").write_text("@prefix a: <a:> .")
    monkeypatch.setitem(sys.modules, library, None)
    for importer in ("kbexpand.pipelines.osm", "kbexpand.sources.osm.extract"):
        monkeypatch.delitem(sys.modules, importer, raising=False)
    status, _, error = run(*command.split())
    assert status == 2
    assert f"pip install '.[{extra}]'" in error


def test_bash_completes_commands_and_flags(run):
    script = run("completion", "bash")[1]
    for words, expected in (("kbexpand su", "suggest"), ("kbexpand link --on-", "--on-error")):
        ask = f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _kbexpand; echo ${{COMPREPLY[@]}}"
        assert subprocess.check_output(["bash"], input=f"{script}\n{ask}", text=True).split() == [expected]


def test_a_terminal_gets_a_bar_with_the_time_left_and_ctrl_c_no_traceback(empty_kb, tmp_path):
    documents = write_lines(tmp_path / "d.jsonl", [document("name1 filler2", "name1")] * 20_000)
    ours, theirs = pty.openpty()
    # A shell starts its background jobs, such as a run of these tests, with Ctrl-C ignored.
    command, shown = (
        ["env", "--default-signal=INT", *PROGRAM, "link", documents, "--kb", tmp_path / "kb"],
        b"",
    )
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs) as process:
        os.close(theirs)
        while b" left" not in shown:
            shown += os.read(ours, 1000)
        process.send_signal(signal.SIGINT)
        while b"resumes it" not in shown:
            shown += os.read(ours, 1000)
    os.close(ours)
    assert (process.returncode, b"% |" in shown, b"Traceback" in shown) == (130, True, False)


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
        ("", "the command is missing"),
        ("ingest", "the command is missing"),
        ("rollback --version 1 --kb kb", "--version"),
        ("link good.jsonl --kb kb --workers 1.5", "--workers: give a whole number"),
        ("serve --kb kb --max-items 0", "greater than 0"),
        ("evaluate --kb kb", "DOCUMENTS"),
        ("ingest osm --out corpus", "FILES"),
        ("export --kb kb --labels --edits", "Give one of them"),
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
        ("expand missing.csv --kb kb", "missing.csv: no such file"),
        ("expand blank.jsonl --kb new", "blank.jsonl, line 1: name: is blank"),
        ("expand blank.jsonl --kb kb --column Title=name", "'Title' is not a field"),
        ("link malformed.jsonl --kb kb --out out.jsonl", "malformed.jsonl, line 2"),
        ("link good.jsonl --kb nowhere --out out.jsonl", "nowhere is not a knowledge base"),
        ("link good.jsonl --kb kb --out good.jsonl --overwrite", "which this command uses"),
        ("link good.jsonl --kb kb --out span.jsonl", "Give --overwrite"),
        ("link good.jsonl --kb kb --rejects good.jsonl", "which this command uses"),
        ("link good.jsonl --kb kb --out out.geojson", "write `> out.geojson`"),
        ("evaluate good.jsonl --kb kb --report no/report.html", "does not exist"),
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


def test_commands_that_need_no_model_import_neither_torch_nor_ray(sample_path, tmp_path):
    linked = write_lines(tmp_path / "linked.jsonl", [document(PLANET, "Sun", link=None)])
    on_kb = [
        "info",
        "verify",
        "repair",
        "compact",
        "versions",
        "changes --since 0",
        "export",
        "export --edits",
    ]
    commands = [[*words.split(), "--kb", str(sample_path)] for words in on_kb]
    commands += [["export", "--labels", "--kb", str(sample_path)]]
    commands += [["backup", "--kb", str(sample_path), "--out", str(tmp_path / "copy")]]
    commands += [["diff", str(linked), str(linked)], ["completion", "bash"]]
    program = (
        "import sys; from kbexpand.cli.main import main\n"
        f"for command in {commands}:\n"
        "    assert (main(command), {'torch', 'ray'} & sys.modules.keys()) == (0, set()), command"
    )
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
