"""Any catalogue's names, as people write them. The mentions are given."""

import csv
import io

import pytest
from helpers import document, linked_ids

from kbexpand import KnowledgeBase
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.text.short_forms import definitions, expanded

CATALOGUE = {
    "gout": ("Arthritis, Gouty", []),
    "kidney": ("Kidney Failure, Acute", ["Acute Renal Failure"]),
    "pressure": ("Hypertension", ["High Blood Pressure"]),
    "rheumatic": ("Acute Rheumatic Fever", ["ARF"]),
    "camera-50": ("Lumora DX-50R Compact Camera", []),
    "camera-70": ("Lumora DX-70R Compact Camera", []),
    "phone": ("Nordfon 6", []),
    "bank": ("Meridian Savings AG", []),
    "institute": ("Institute of Marine Research", []),
    "nurse": ("nurse responsible for general care", ["staff nurse", "ward nurse"]),
}


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    made = KnowledgeBase.create(tmp_path_factory.mktemp("retrieval") / "kb")
    made.register({"id": id_, "name": name, "aliases": aliases} for id_, (name, aliases) in CATALOGUE.items())
    return made


@pytest.mark.parametrize(
    ("surface", "id_"),
    [
        ("gouty arthritis", "gout"),
        ("high blood presure", "pressure"),
        ("elevated blood pressure", "pressure"),
        ("dx50r", "camera-50"),
        ("Lumora DX 70R", "camera-70"),
        ("Lumora DX-90R Compact Camera", None),
        ("Nordfon 8", None),
        ("MERIDIAN SAVINGS", "bank"),
        ("Dept. of Fisheries, Inst. of Marine Research, Bergen, Norway", "institute"),
        ("Staff Nurses", "nurse"),
    ],
)
def test_a_name_is_linked_by_its_spelling_or_its_meaning(kb, surface, id_):
    assert linked_ids(kb, document(f"The list has {surface} in it.", surface)) == [id_]


@pytest.mark.parametrize(
    ("surface", "name"), [("Hypothyroidism", "Hyperthyroidism"), ("Salmo salar", "Salmo trutta")]
)
def test_a_name_that_only_looks_like_an_entitys_is_not_linked(tmp_path, surface, name):
    kb = KnowledgeBase.create(tmp_path / "kb", ENGLISH_BASE)
    kb.register([{"id": "alike", "name": name}, {"id": "gout", "name": "Gout"}])
    assert linked_ids(kb, document(surface, surface), document(name, name)) == [None, "alike"]


def test_a_bare_surname_is_the_person_or_the_town_by_its_sentence(tmp_path):
    kb = KnowledgeBase.create(tmp_path / "kb", ENGLISH_BASE)
    town = {"description": "A town in Utah.", "location": {"lat": 41, "lon": -111.7}, "popularity": 4000}
    person = {"description": "An Irish sculptor, born in 1980."}
    kb.register([{"id": "town", "name": "Morgan", **town}, {"id": "person", "name": "Ines Morgan", **person}])
    texts = "Morgan said that her new sculpture took two years.", "We drove to Morgan for lunch."
    assert linked_ids(kb, *(document(text, "Morgan") for text in texts)) == ["person", "town"]


def test_a_definition_in_the_text_outranks_an_alias(kb):
    text = "Acute renal failure (ARF) is common. We treated ten patients with ARF."
    defined = {"text": text, "mentions": [{"start": text.rindex("ARF"), "end": text.rindex("ARF") + 3}]}
    assert linked_ids(kb, defined, document("We treated ten patients with ARF.", "ARF")) == [
        "kidney",
        "rheumatic",
    ]


@pytest.mark.parametrize(
    ("text", "defined"),
    [
        ("Patients with deep vein\nthrombosis (DVT) were seen.", {"DVT": "deep vein thrombosis"}),
        ("We use GPS (Global Positioning System) daily.", {"GPS": "Global Positioning System"}),
        ("She is at the University of Washington (USA), in Paris (Texas).", {}),
    ],
)
def test_definitions_are_read_both_ways_round(text, defined):
    assert definitions(text) == defined
    assert [expanded(f"severe {short}s", defined) for short in defined] == [
        f"severe {n}" for n in defined.values()
    ]


@pytest.mark.parametrize(
    "more", [{"counts": {"own": {"Quillon Systems": 1}}}, {"location": {"lat": 5, "lon": 5}}]
)
def test_a_count_or_a_location_does_not_change_how_an_alias_is_judged(kb, more):
    entity, text = (
        {"id": "q", "name": "Quillon Systems", "aliases": ["QSY"]},
        document("We bought QSY.", "QSY"),
    )
    scores = []
    for fields in ({}, more):
        kb.register([entity | fields])
        scores.append(kb.link([text], top_k=1)[0].mentions[0].alternatives[0].score)
    kb.delete("q")
    assert min(scores) > 0.7


def test_a_mentions_own_sentence_decides_between_namesakes(kb):
    kb.register(
        [
            {"id": "poet", "name": "Byron", "description": "An English Romantic poet."},
            {"id": "kettle", "name": "Byron", "description": "An electric kettle that boils water quickly."},
        ]
    )
    verse = "The library holds volumes of verse. Poetry readings are on Fridays. Sonnets are popular. "
    texts = ["The Byron boils a litre of water in a minute.", "Byron wrote his poems in Venice."]
    assert (
        linked_ids(kb, *(document(before + text, "Byron") for before in ("", verse) for text in texts))
        == [
            "kettle",
            "poet",
        ]
        * 2
    )


@pytest.mark.parametrize(
    ("query", "id_"),
    [("camera-70", "camera-70"), ("Merid", "bank"), ("Hypertensoin", "pressure"), ("ward nurses", "nurse")],
)
def test_search_finds_an_id_a_beginning_a_misspelling_and_an_alias(kb, query, id_):
    assert kb.search(query)[0].id == id_


def test_a_duplicate_is_noticed_under_another_form_of_its_name(kb, caplog):
    kb.register([{"id": "twin", "name": "Meridian Savings"}])
    kb.delete("twin")
    assert "'twin' is likely a duplicate of 'bank'" in caplog.text


def test_one_table_is_matched_against_another_with_its_other_columns_as_context(kb, run, tmp_path):
    kb.register(
        {"id": city, "name": "Saint Mary Hospital", "attributes": {"city": city}}
        for city in ("Leeds", "Duluth")
    )
    (rows := tmp_path / "rows.csv").write_text(
        "Name;City\nSt. Mary Hospital;Duluth\n;Oslo\nSt Mary's Hosp.;Leeds\n"
    )
    flags = "--column", "mention=name", "--always-link", "--format", "csv"
    status, out, _ = run("link", rows, "--kb", kb._engine.store.path, *flags)
    found = [(row["document"], row["id"]) for row in csv.DictReader(io.StringIO(out))]
    assert (status, found) == (0, [("1", "Duluth"), ("2", ""), ("3", "Leeds")])
