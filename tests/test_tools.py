"""The Python client, OpenAPI's examples, and the spaCy component."""

import json
import pickle
import subprocess
import sys

import httpx
import jsonschema
import pytest
import spacy
from helpers import document

from kbexpand import Client, InputError
from rig.processes import free_port
from rig.serving import TOKEN

PLANET = "😀 Mercury is the planet nearest to the Sun."


def test_the_client_answers_as_the_knowledge_base_does(served, sample_kb):
    asked, options = [{"own": 1, "text": PLANET}, document(PLANET, "Sun")], {"top_k": 2, "explain": True}
    with Client(served(max_items=40), TOKEN) as client:
        assert client.link(asked, **options) == sample_kb.link(asked, **options)
        assert (client.search("red planet"), client.info()) == (
            sample_kb.search("red planet"),
            sample_kb.info(),
        )
        start = client.info()["version"]
        for odd in ("..", "a/../b", "東 100%25?#\n"):
            client.register([{"id": odd, "name": "Odd"}])
            client.edit(odd, add_aliases=["Odder"])
            assert client.get(odd) == sample_kb.get(odd) != None  # noqa: E711
        client.merge("..", into="Sun")
        version = client.delete("Mars (planet)")
        changes = {change.id: (change.change, change.kb_version) for change in client.changes(start)}
        assert (changes["Mars (planet)"], client.get("Mars (planet)")) == (("removed", version), None)
        client.register({"id": n, "name": f"N{n}"} for n in range(10))
        assert sum(change.change == "added" for change in client.changes(0)) == 42


def test_the_client_raises_what_went_wrong(served):
    client = Client(address := served(), TOKEN)
    for error, call in (
        (KeyError, lambda: client.delete("absent")),
        (InputError, lambda: client.merge("Sun", into="Sun")),
        (TypeError, lambda: client.call("search", q="Sun", limt=3)),
        (InputError, lambda: client.link({"text": "Sun"})),
        (InputError, lambda: client.link([{"text": ""}], topk=3)),
        (PermissionError, lambda: Client(address, "wrong").delete("Sun")),
        (OSError, lambda: Client(f"{address}/wrong").get("Sun")),
        (ConnectionError, lambda: Client(f"http://127.0.0.1:{free_port()}").info()),
    ):
        with pytest.raises(error):
            call()


def test_each_example_of_openapi_fits_its_schema_and_works(served):
    client = httpx.Client(base_url=served(), headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False)
    api = client.get("/openapi.json").json()
    operations = [(method, path, one) for path, own in api["paths"].items() for method, one in own.items()]
    # Entities are written first and deleted last, since their labels go with them.
    operations.sort(
        key=lambda o: (
            o[2]["operationId"] != "put_many",
            o[0] == "delete",
            o[0] == "delete" and "entities" in o[1],
        )
    )
    for method, path, operation in operations:
        request = operation.get("requestBody", {}).get("content", {}).get("application/json")
        query = {p["name"]: p["example"] for p in operation.get("parameters", ()) if "example" in p}
        answer = client.request(
            method, path.format(**query), params=query, json=request and request["example"]
        )
        (success,), (failure,) = (
            response["content"].values() for response in operation["responses"].values()
        )
        pairs = [(body["example"], body) for body in (request, success, failure) if body]
        for value, body in [*pairs, (answer.raise_for_status().json(), success)]:
            jsonschema.validate(value, body["schema"] | {"components": api["components"]})


def test_spacy_gets_ids_on_its_own_entities(sample_path, tmp_path):
    nlp = spacy.blank("en")
    labels = {"Mercury": "LOC", "planet": "DATE", "nearest": "ORG"}
    nlp.add_pipe("entity_ruler").add_patterns([{"pattern": p, "label": label} for p, label in labels.items()])
    nlp.add_pipe("kbexpand", config={"kb": str(sample_path)})
    nlp.to_disk(tmp_path / "pipeline")
    doc, empty = spacy.load(tmp_path / "pipeline").pipe([PLANET, ""])
    assert ([span.kb_id_ for span in doc.ents], empty.ents) == (["Mercury (planet)", "", "NIL"], ())
    assert doc.ents[0]._.kbexpand["link"]["score"] > 0.5


def test_spacy_gets_the_mentions_found_through_a_service(served):
    nlp = spacy.blank("en")
    component = nlp.add_pipe("kbexpand", config={"kb": served()})
    expected = [("Mercury", "Mercury (planet)"), ("Sun", "Sun")]
    assert [(span.text, span.kb_id_) for span in nlp(PLANET).ents] == expected
    assert len(pickle.loads(pickle.dumps(component))(nlp.make_doc(PLANET)).ents) == 2


IN_PROCESSES = """
import json, multiprocessing, sys
import spacy

def attempt(method):
    multiprocessing.set_start_method(method, force=True)
    try:
        docs = nlp.pipe([text] * 2, n_process=2, batch_size=1)
        return [doc.ents[0]._.kbexpand["link"]["id"] for doc in docs]
    except ValueError as error:
        return 'set_start_method("spawn")' in str(error)

nlp, text = spacy.blank("en"), sys.argv[2]
nlp.add_pipe("kbexpand", config={"kb": sys.argv[1]})
unused = attempt("fork")
nlp(text)
print(json.dumps([unused, attempt("fork"), attempt("spawn")]))
"""


@pytest.mark.slow
def test_spacy_links_in_several_processes_or_refuses_a_fork_that_would_hang(sample_path):
    command = [sys.executable, "-c", IN_PROCESSES, sample_path, PLANET]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600).stdout
    assert json.loads(printed) == [["Mercury (planet)"] * 2, True, ["Mercury (planet)"] * 2]


def test_a_knowledge_base_pickles_as_its_path(empty_kb):
    empty_kb.register([{"id": "a", "name": "A"}])
    pickled = pickle.dumps(empty_kb)
    empty_kb.register([{"id": "b", "name": "B"}])
    assert (len(pickled) < 500, pickle.loads(pickled).get("b").name) == (True, "B")
