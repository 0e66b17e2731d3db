"""Catalogues and labelled sets, as the documents of their formats describe them."""

import json

import pytest

from kbexpand import Entity, InputError
from kbexpand.pipelines.wikidata import ingest_wikidata
from kbexpand.sources.catalogue import read_catalogue
from kbexpand.sources.corpus import Corpus, Replaced
from kbexpand.sources.sets.nif import read_nif
from kbexpand.sources.sets.pubtator import read_pubtator
from kbexpand.sources.wikidata.items import Selection


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def dump(saved):
    def item(number, class_):
        claim = {"mainsnak": {"datavalue": {"value": {"id": class_}}}}
        labels = {"en": {"value": "Heron"}, "mul": {"value": "Ardea"}}
        return json.dumps({"id": f"Q{number}", "labels": labels, "claims": {"P31": [claim]}})

    classes = ["Q16521", "Q4167410", "Q22808320", "Q4167836"]
    return saved("dump.json", "\n".join(item(*pair) for pair in enumerate(classes, 1)))


@pytest.mark.parametrize(("classes", "kept"), [([], ["Q1"]), (["Q4167836"], ["Q4"])])
def test_a_wikis_pages_are_no_entities_unless_they_are_asked_for(dump, tmp_path, classes, kept):
    ingest_wikidata([dump], tmp_path / "corpus", Selection(classes=frozenset(classes)))
    assert [entity.id for entity in Corpus.open(tmp_path / "corpus").read_entities()] == kept


@pytest.mark.parametrize(
    ("code", "fault"), [("english", "is no language code"), ("eng", "no item .* label in")]
)
def test_a_mistyped_language_is_refused(dump, tmp_path, code, fault):
    with pytest.raises(InputError, match=f"--language: .*{fault}"):
        ingest_wikidata([dump], tmp_path / "corpus", Selection([code]))
    assert not (tmp_path / "corpus").exists()


@pytest.mark.parametrize("ontology", ["<Ontology/>", '<Ontology rdf:about="http://example.org/o"/>'])
def test_rdf_xml_whose_default_namespace_is_that_of_owl(saved, ontology):
    text = f"""<?xml version="1.0"?>
<rdf:RDF xmlns="http://www.w3.org/2002/07/owl#" xml:base="http://www.w3.org/2002/07/owl"
     xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:rdfs="http://www.w3.org/2000/01/rdf-schema#">
    {ontology}
    <!-- A class -->
    <Class rdf:about="http://purl.obolibrary.org/obo/X_1"><rdfs:label>heron</rdfs:label>
        <rdfs:comment>From the
Ontology: birds</rdfs:comment></Class>
</rdf:RDF>"""
    assert [entity for _, entity in read_catalogue([saved("o.owl", text)])] == [
        Entity(id="X:1", name="heron")
    ]


@pytest.mark.parametrize(
    "text",
    [
        '<?xml version="1.0"?>\n<!DOCTYPE Ontology [<!ENTITY a "b">]>\n<!-- <c> -->\n<Ontology xmlns="x:y"/>',
        "# A comment\nPrefix(:=<http://example.org/>)\nOntology()",
        "Prefix: : <http://example.org/>\nOntology:",
    ],
)
def test_the_other_syntaxes_of_owl_are_named(saved, text):
    with pytest.raises(InputError, match="OWL in a syntax other than"):
        list(read_catalogue([saved("o.owl", text)]))


def test_gettys_obsolete_subjects_are_redirects_or_left_out(saved):
    text = """@prefix gvp: <http://vocab.getty.edu/ontology#> . @prefix dct: <http://purl.org/dc/terms/> .
    @prefix skos: <http://www.w3.org/2004/02/skos/core#> .
    <x:1> a gvp:Concept, skos:Concept ; skos:prefLabel "jugs" .
    <x:2> a gvp:ObsoleteSubject ; skos:prefLabel "ewers" ; dct:isReplacedBy <x:1> .
    <x:3> a gvp:ObsoleteSubject ; skos:prefLabel "things" ."""
    records = [record for _, record in read_catalogue([saved("aat.ttl", text)])]
    assert records == [Entity(id="x:1", name="jugs"), Replaced("x:2", "x:1", "ewers")]


def test_a_label_in_nif_follows_same_as(saved):
    text = """@prefix nif: <http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#> .
    <x:text> nif:isString "Sydney" .
    <x:phrase> nif:referenceContext <x:text> ; nif:beginIndex 0 ; nif:endIndex 6 ;
        <http://www.w3.org/2005/11/its/rdf#taIdentRef> <x:city> .
    <x:city> <http://www.w3.org/2002/07/owl#sameAs> <http://dbpedia.org/resource/Sydney,_Nova_Scotia> ."""
    ((_, document),) = read_nif(saved("set.ttl", text))
    assert (document.mentions[0].entity, document.mentions[0].also) == ("Sydney, Nova Scotia", ["x:city"])


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        ("p|SUB|V|600|E", ["p|SUB|V|600|E"]),
        ("c|DEL|993+1_993+2|", ["c|DEL|993+1_993+2|"]),
        ("|SUB|C|677|T,rs1801133", ["|SUB|C|677|T", "rs1801133"]),
        (
            "tmVar:c|SUB|G|5+1|A;HGVS:c.5+1G>A;VariantGroup:0;CorrespondingGene:673;RS#:11",
            ["tmVar:c|SUB|G|5+1|A", "HGVS:c.5+1G>A", "RS#:11"],
        ),
        ("D000001|D000002", ["MESH:D000001", "MESH:D000002"]),
    ],
)
def test_a_variants_id_in_pubtator_stays_whole(saved, written, ids):
    ((_, document),) = read_pubtator(saved("set.txt", f"1|t|V600E\n1\t0\t5\tV600E\tMutation\t{written}\n"))
    (mention,) = document.mentions
    assert [mention.entity, *getattr(mention, "also", [])] == ids
