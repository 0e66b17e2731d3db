"""Wikidata's JSON dump."""

import bz2
import gzip
import json

import pytest
from helpers import document, linked_ids, shared_data
from test_ingest_wikipedia import export

from generate_wikidata import main as generate
from kbexpand import Entity, InputError
from kbexpand.kb.base_choice import default_base
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.pipelines import wikidata
from kbexpand.pipelines.wikidata import ingest_wikidata
from kbexpand.sources.corpus import Corpus
from kbexpand.sources.wikidata import dump
from kbexpand.sources.wikidata.items import Selection


def statement(value, rank="normal"):
    return {"mainsnak": {"datavalue": {"value": value}} if value else {"snaktype": "somevalue"}, "rank": rank}


def point(lat, lon, globe="Q2"):
    return {"latitude": lat, "longitude": lon, "globe": f"http://www.wikidata.org/entity/{globe}"}


def terms(**texts):
    return {language: {"value": text} for language, text in texts.items()}


ITEMS = [
    {
        "type": "item",
        "id": "Q1",
        "labels": terms(fr="Mercure", de="Merkur", en="Mercury"),
        "aliases": {"en": [{"value": "Sol I"}]},
        "descriptions": terms(de="Planet", en="a planet"),
        "claims": {
            "P31": [statement({"id": "Q9"}, "deprecated"), statement(None), statement({"numeric-id": 634})]
        },
        "sitelinks": {"xxwiki": {"title": "Mercury (planet)"}, "dewiki": {"title": "Merkur"}},
    },
    {
        "id": "Q2",
        "labels": terms(mul="Mercury"),
        "aliases": [],
        "claims": {"P625": [statement(point(1, 1)), statement(point(36, 244), "preferred")]},
        "sitelinks": {"dewiki": {"title": "Mercury"}},
    },
    {
        "id": "Q3",
        "labels": terms(de="Tycho"),
        "claims": {"P625": [statement(point(1, 1, "Q405"))]},
        "sitelinks": [],
    },
    {"type": "property", "id": "P31", "labels": terms(en="instance of")},
]
DUMP = "[\n" + ",\n".join(map(json.dumps, [*ITEMS, ITEMS[0]])) + "\n]\n"
PLANET = {"id": "Q1", "attributes": {"instance_of": ["Q634"]}, "popularity": 2}
ENGLISH = [
    Entity(name="Mercury", aliases=["Sol I"], description="a planet", **PLANET),
    Entity(id="Q2", name="Mercury", location={"lat": 36, "lon": -116}, popularity=1),
]


@pytest.fixture
def ingest(run, tmp_path):
    def call(*flags, name="dump.json", content=DUMP):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        status, _, error = run("ingest", "wikidata", path, "--out", tmp_path / "corpus", *flags)
        return error if status else list(Corpus.open(tmp_path / "corpus").read_entities())

    return call


FORMS = {
    "a.json": DUMP,
    "a.json.gz": gzip.compress(DUMP[:99].encode()) + gzip.compress(DUMP[99:].encode()),
    "a.json.bz2": bz2.compress(DUMP[:99].encode()) + bz2.compress(DUMP[99:].encode()),
    "windows.json": "\ufeff" + DUMP.replace("\n", "\r\n"),
    "a.ndjson": "\n".join(map(json.dumps, ITEMS)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_dump_gives_the_same_entities(ingest, name):
    assert ingest(name=name, content=FORMS[name]) == ENGLISH


def test_items_are_chosen_by_language_class_and_sitelink(ingest, tmp_path):
    planet, _, crater = ingest("--language", "de,en")
    assert planet == Entity(name="Merkur", aliases=["Mercury", "Sol I"], description="Planet", **PLANET)
    assert crater == Entity(id="Q3", name="Tycho", popularity=0)
    assert default_base(Corpus.open(tmp_path / "corpus")) == MULTILINGUAL_BASE
    assert [entity.id for entity in ingest("--language", "de", "--sitelink", "any")] == ["Q1", "Q2"]
    assert ingest("--sitelink", "xxwiki") == ingest("--instance-of", "Q5,q634") == ENGLISH[:1]
    assert default_base(Corpus.open(tmp_path / "corpus")) == ENGLISH_BASE
    assert "none of the dump's 4 items is kept" in ingest("--instance-of", "Q9")
    assert "'HUMAN' is no QID" in ingest("--instance-of", "human")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", DUMP.removesuffix("]\n"), "is cut off: it does not end with ]"),
        ("a.json", DUMP[:200], "is cut off"),
        ("a.json.gz", gzip.compress(DUMP.encode())[:-30], "is cut off"),
        ("a.json", DUMP.replace('"Q2",', '"x",'), "line 3: this is not an item"),
        ("a.json", json.dumps(ITEMS, indent=1), "line 2: not valid JSON"),
        ("a.json", "", "none of the dump's 0 items"),
    ],
    ids=range(6),
)
def test_a_damaged_dump_leaves_the_corpus_as_it_was(ingest, tmp_path, name, content, message):
    ingest()
    assert message in ingest(name=name, content=content)
    assert list(Corpus.open(tmp_path / "corpus").read_entities()) == ENGLISH


def test_wikipedias_links_join_by_sitelink(ingest, run, empty_kb, tmp_path):
    pages = {"Mercury (planet)": "A planet.", "Hermes": "#REDIRECT [[Mercury (planet)]]"}
    (path := tmp_path / "wiki.xml").write_bytes(
        export(pages | {"Sky": "See [[Hermes|Mercury]] in the [[Sky]]."})
    )
    run("ingest", "wikipedia", path, "--out", tmp_path / "wiki", "--source", "mine")
    planet, town = ingest("--wikipedia", tmp_path / "wiki")
    assert (planet.counts, town.counts) == ({"wikidata": {"Mercury": 1}}, {"wikidata": {}})
    assert (planet.aliases, planet.same_as) == (
        ["Sol I", "Mercury (planet)", "Hermes"],
        ["xxwiki:Mercury (planet)"],
    )
    assert [sentence.text for sentence in planet.sentences] == ["See Mercury in the Sky."]
    links = {page["id"]: page["mentions"] for page in Corpus.open(tmp_path / "corpus").read_pages()}
    assert links == {"Q1": [], "Sky": [{"start": 4, "end": 11, "entity": "Q1"}]}
    run("expand", tmp_path / "corpus", "--kb", tmp_path / "kb")
    assert linked_ids(empty_kb, document("Hermes rose.", "Hermes")) == ["Q1"]
    assert "would write over" in ingest("--wikipedia", tmp_path / "corpus")
    other = (tmp_path / "corpus").rename(tmp_path / "other")
    assert "is no corpus of a wiki" in ingest("--wikipedia", other)


def test_workers_read_many_blocks_in_order(ray_node, tmp_path, monkeypatch):
    monkeypatch.setattr(dump, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(wikidata, "ENTITIES_PER_PART", 64)
    generate(200, path := tmp_path / "a.json.gz")
    summary = ingest_wikidata([path, path], tmp_path / "corpus")
    corpus = Corpus.open(tmp_path / "corpus")
    assert (summary["items"], corpus.entities, len(corpus.entity_parts)) == (400, 200, 4)
    assert [entity.id for entity in corpus.read_entities()] == [f"Q{n}" for n in range(1, 201)]
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()).replace(b'"id": "Q150", "l', b'"l')))
    with pytest.raises(InputError, match="line 151: this is not an item"):
        ingest_wikidata([path], tmp_path / "corpus")


def test_the_start_of_a_real_dump(tmp_path):
    sample = shared_data("formats/wikidata/sample_wikidata_items.json.bz2")
    summary = ingest_wikidata([sample], tmp_path / "corpus", Selection(["ja", "en"]))
    belgium = next(Corpus.open(tmp_path / "corpus").read_entities())
    assert (summary["entities"], belgium.id, belgium.name, round(belgium.location.lat)) == (
        100,
        "Q31",
        "ベルギー",
        51,
    )
    assert "Belgium" in belgium.aliases and "Q3624078" in belgium.attributes["instance_of"]
