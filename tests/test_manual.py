"""The manual: its guides are run from top to bottom, and every other command and link is checked."""

import bz2
import os
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path
from xml.sax.saxutils import escape

import osmium
import pytest
from helpers import ROOT, SAMPLE, read_lines

from kbexpand import KnowledgeBase
from kbexpand.cli.app import parse
from rig.local_service import local_service
from rig.serving import TOKEN

pytestmark = pytest.mark.slow

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "infra" / "README.md"])
JAGUARS = {"cat": "A big spotted cat of the Americas.", "car": "A British maker of luxury cars."}


def blocks(page, sections=()):
    """The code of a page, or of those of its sections that have these titles."""
    text = page.read_text()
    if sections:
        by_title = {part.partition("\n")[0]: part for part in text.split("\n## ")}
        text = "\n".join(by_title[title] for title in sections)
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(block):
    """Each with its continued lines, or its here-document."""
    return re.findall(r"^.*<<'END'\n(?s:.*?)^END$|^(?:.*\\\n)*.+", block, re.MULTILINE)


def words(command):
    """The program's arguments, and the file that takes its output."""
    command, _, file = shlex.join(shlex.split(command.replace("\\\n", ""), comments=True)).partition(" '>' ")
    return shlex.split(command)[1:], file


class Reader:
    """Follows a page. The program runs in this process, where torch is loaded, and `serve` without Ray."""

    def __init__(self, run, stack):
        self._run, self._stack, self._address, self.output = run, stack, "", ""

    def serve(self):
        self._address = self._stack.enter_context(local_service(Path("kb").resolve())).removeprefix("http://")

    def follow(self, name, *sections):
        for language, block in blocks(ROOT / name, sections):
            block = re.sub(r"(localhost|127\.0\.0\.1):8000", self._address, block)
            if language == "python":
                printed = []
                exec(block, {"print": printed.append})
                assert list(map(str, printed)) == re.findall(r"print\(.*  # (.*)", block)
            elif "kbexpand train-places" not in block:
                for command in commands(block):
                    self._do(command)
        return self.output

    def _do(self, command):
        if command.startswith("kbexpand serve"):
            self.serve()
        elif command.startswith("kbexpand"):
            arguments, file = words(command)
            status, out, error = self._run(*arguments)
            assert status == 0, f"{command}: {error}"
            self.output += out
            if file:
                Path(file).write_text(out)
        else:
            command = command.replace("curl ", "curl --noproxy '*' --silent --fail-with-body ")
            self.output += subprocess.check_output(["bash", "-c", command], text=True)


@pytest.fixture
def reader(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KBEXPAND_TOKEN", TOKEN)
    monkeypatch.setenv("PATH", f"{ROOT / '.venv' / 'bin'}:{os.environ['PATH']}")
    with ExitStack() as stack:
        yield Reader(run, stack)


@pytest.fixture
def jaguars(reader, run):
    """From the source `shop`, in a version each."""
    for id_, description in JAGUARS.items():
        Path("shop.csv").write_text(f"id,name,description\n{id_},Jaguar,{description}")
        run("expand", "shop.csv", "--kb", "kb")


@pytest.fixture
def extract(reader):
    with osmium.SimpleWriter("monaco.osm.pbf") as writer:
        for number, name in enumerate(("Port Hercule", "Oceanographic Museum"), 1):
            writer.add_node(osmium.osm.mutable.Node(id=number, location=(7.42, 43.73), tags={"name": name}))


@pytest.fixture
def dump(reader):
    """The demo's sample as a wiki."""
    pages = {entity["id"]: entity["description"] for entity in read_lines(SAMPLE / "entities.jsonl")}
    for number, document in enumerate(read_lines(SAMPLE / "documents.jsonl")):
        text = document["text"]
        for start, end, id_ in sorted(
            ((m["start"], m["end"], m["entity"]) for m in document["mentions"]), reverse=True
        ):
            text = f"{text[:start]}[[{id_}|{text[start:end]}]]{text[end:]}"
        pages[f"Story {number}"] = text
    form = "<page><title>{}</title><ns>0</ns><id>{}</id><revision><text>{}</text></revision></page>"
    body = "".join(
        form.format(escape(title), n, escape(text)) for n, (title, text) in enumerate(pages.items())
    )
    export = bz2.compress(f"<mediawiki>{body}</mediawiki>".encode())
    Path("enwiki-latest-pages-articles-multistream.xml.bz2").write_bytes(export)


def test_the_readme(reader):
    Path("texts").mkdir()
    Path("texts/old.txt").write_text("Ask Ada.")
    Path("catalogue.csv").write_text(
        "id,name,description\n1,Ada,The first programmer of a computing machine."
    )
    Path("orders.csv").write_text("name\nAda")
    output = reader.follow("README.md")
    assert '"Ada","1","Ada"' in Path("joined.csv").read_text()
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert re.sub(r"\d\d]", "]", shown) in re.sub(r"\d\d]", "]", output)
    assert "[Ada → 1" in output
    assert "1  Zorblax" in output


def test_importing_and_correcting_a_catalogue(reader):
    assert "[Falcon → 007" in reader.follow("docs/catalogue.md")
    kb = KnowledgeBase("kb")
    assert (len(kb.get("Brevona").sentences), kb.get("008").attributes) == (1, {"price": "590"})
    assert kb.info()["sources"] == {"shop": 2, "drafts": 1, "spares": 1}
    output = reader.follow("docs/teaching.md", "Labels", "Editing entities", "Evaluating")
    assert "[little folder → 007" in output
    assert re.search(r"gained +1\nlost +0", output)


def test_linking_texts(reader, jaguars):
    assert re.search(r"added +1\n", reader.follow("docs/linking.md"))
    assert re.findall(r'"(Jaguar|deer)","(\w+)","', Path("links.csv").read_text()) == [
        ("Jaguar", "car"),
        ("Jaguar", "cat"),
        ("deer", "deer"),
    ]


def test_matching_one_table_against_another(reader):
    reader.follow("docs/tables.md")
    assert re.search(r'\n"GOLDEN WOK".*"4","b2".*\n"Bean Counter".*"5","",', Path("joined.csv").read_text())


def test_importing_public_catalogues(reader, dump):
    output = reader.follow("docs/sources.md", "Wikipedia", "Ontologies")
    assert "[Mercury → Mercury (planet)" in output
    assert "SYMP:0000006" in output


def test_importing_openstreetmap(reader, extract):
    assert reader.follow("docs/sources.md", "OpenStreetMap").count('"Point"') == 2


def test_the_places_guide(reader, extract):
    reader.follow("docs/places.md")
    assert "[7.42,43.73]" in Path("trip.geojson").read_text()


def test_the_service_python_and_operations(reader, jaguars, tiny_base, ray_node):
    output = reader.follow("docs/service.md")
    assert '"link":{"id":"hubble"' in output
    assert '"result":[{"id":"car"' in output
    reader.follow("docs/python.md")
    Path("new-model").symlink_to(tiny_base)
    reader.follow("docs/operations.md", "Versions", "Undoing a write", "Backups", "Changing the model")
    assert KnowledgeBase("monday").info() == KnowledgeBase("kb").info()
    assert KnowledgeBase("new-kb").info()["entities"] == len(read_lines(Path("entities.jsonl"))) == 2


def test_training_on_wikipedia(reader, dump):
    reader.follow("docs/sources.md", "Wikipedia", "Your own corpus, and training")
    assert KnowledgeBase("trained").info()["model"]["trained"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for command in (c for language, block in blocks(page) if language == "sh" for c in commands(block)):
        if command.startswith("kbexpand"):
            parse(words(command)[0])
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], file
