"""Labelled documents in PubTator and NIF."""

import gzip

import pytest
from helpers import shared_data

from kbexpand import Document, InputError
from kbexpand.kb.label_ids import use_stored_ids
from kbexpand.sources.labelled import read_labelled
from kbexpand.store.store import Store

PUBTATOR = """
7|t|Gout | and flu.
7|a|Pain.
7\t0\t4\tGout\tDisease\t D006073
7\t11\t14\tflu\tDisease\tOMIM:1|C0021400
7\t16\t20\tPain\tDisease\t-1
7\tCID\tD1\tD2

8|t|Ache
8|a|
8\t0\t4\tAche\tDisease
"""
NIF = """# A set.
@prefix nif: <http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#> .
@prefix its: <http://www.w3.org/2005/11/its/rdf#> .
<d#c> nif:referenceContext <d> ; nif:beginIndex 17 ; nif:endIndex 20 ; nif:anchorOf "Zed" ;
  its:taIdentRef <http://aksw.org/notInWiki/Zed> .
<d> a nif:Context ; nif:isString "São Paulo, US 😀 Zed" .
<d#s> a nif:Sentence ; nif:referenceContext <d> ; nif:beginIndex 0 ; nif:endIndex 19 .
<d#a> nif:referenceContext <d> ; nif:beginIndex 0 ; nif:endIndex 9 ;
  its:taIdentRef <http://dbpedia.org/resource/S%C3%A3o_Paulo>, <http://www.wikidata.org/entity/Q174> .
<d#b> nif:referenceContext <d> ; nif:beginIndex 11 ; nif:endIndex 13 ; nif:anchorOf "US" ;
  nif:annotationUnit [ its:taIdentRef <http://example.org/us> ] .
"""


def read(path):
    return [document.model_dump(exclude_unset=True) for _, document in read_labelled([path])]


@pytest.mark.parametrize("name", ["a.txt", "a.tsv", "a", "a.pubtator.gz"])
def test_pubtator_is_told_by_its_content(tmp_path, name):
    content = ("\ufeff" + PUBTATOR.replace("\n", "\r\n")).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    mentions = [
        {"start": 0, "end": 4, "entity": "MESH:D006073"},
        {"start": 11, "end": 14, "entity": "OMIM:1", "also": ["C0021400"]},
        {"start": 16, "end": 20, "entity": None},
    ]
    assert (
        read(tmp_path / name)
        == read(tmp_path)
        == [
            {"id": "7", "text": "Gout | and flu. Pain.", "mentions": mentions},
            {"id": "8", "text": "Ache ", "mentions": [{"start": 0, "end": 4}]},
        ]
    )


def test_nif_gives_the_ids_that_ingest_does(tmp_path):
    (path := tmp_path / "a.txt").write_text(NIF)
    mentions = [
        {"start": 0, "end": 9, "entity": "São Paulo", "also": ["Q174"]},
        {"start": 11, "end": 13, "entity": "http://example.org/us"},
        {"start": 16, "end": 19, "entity": None},
    ]
    assert read(path) == [{"id": "d", "text": "São Paulo, US 😀 Zed", "mentions": mentions}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PUBTATOR.replace("11\t14", "10\t13"), "line 5: the text has ' fl' at these offsets, not 'flu'"),
        (PUBTATOR.replace("8|t|Ache\n", ""), "line 9: the title of '8' is not above it"),
        (PUBTATOR.replace("\t", " "), "line 4: this is not a line of PubTator"),
        (NIF.replace("Index 11", "Index 10"), "d#b: the text has ' US' at its offsets"),
        (NIF.replace("nif:beginIndex 11 ;", ""), "d#b: it lacks a numeric nif:beginIndex"),
        (NIF.replace("isString", "other"), "no text in it is a nif:isString"),
    ],
    ids=range(6),
)
def test_a_fault_is_named(tmp_path, text, message):
    (path := tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read(path)


@pytest.mark.parametrize(
    ("name", "counts"), [("pubtator/NCBIdevelopset_corpus.txt", (100, 787)), ("nif", (255, 687))]
)
def test_published_sets_are_read_whole(name, counts):
    documents = read(shared_data(f"formats/{name}"))
    assert (len(documents), sum(bool(m["entity"]) for d in documents for m in d["mentions"])) == counts


def test_a_label_may_name_an_entity_by_another_of_its_ids(empty_kb, tmp_path):
    others = {"a": ["OMIM:1", "wikidata:Q7", "X:1"], "b": ["X:1", "enwiki:São Paulo", "a"], "D000001": []}
    empty_kb.register([{"id": id_, "name": id_, "same_as": same} for id_, same in others.items()])
    own = {"OMIM:1": "a", "Q7": "a", "São Paulo": "b", "MESH:D000001": "D000001"}
    own |= {kept: kept for kept in ("a", "X:1", "1", "Q77", None)}
    document = Document(text="x", mentions=[{"start": 0, "end": 1, "entity": id_} for id_ in own])
    use_stored_ids(Store(tmp_path / "kb").snapshot(), [document])
    assert [mention.entity for mention in document.mentions] == list(own.values())
