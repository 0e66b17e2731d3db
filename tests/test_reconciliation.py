"""The Reconciliation API, by itself and from other people's clients."""

import json
import os
import subprocess

import httpx
import pandas as pd
import pytest
from helpers import ROOT, document
from reconciler import reconcile

from rig.processes import free_port, kill_tree, listens, wait_until
from rig.serving import Service

REFINE = ROOT / ".venv" / "openrefine"
TOWNS = [
    {
        "id": f"p/{land}&",
        "name": "Paris",
        "description": "<b>A town</b>",
        "attributes": {"Land": land, "kind": kind},
    }
    for land, kind in (("France", "city"), ("Texas", "town"))
]

KITE = {
    "id": "007",
    "name": "Kite",
    "location": {"lat": 1.5, "lon": 2},
    "attributes": {"SKU": 4471, "tags": ["a", "b"], "gone": None, "new": True, "big": 2**31, "box": {"w": 2}},
}


@pytest.fixture
def service(served, sample_kb):
    sample_kb.register([*TOWNS, KITE])
    address = served(allowed_origins=["https://bench.example/"], max_items=20)
    with httpx.Client(base_url=f"{address}/v1/reconcile", trust_env=False) as client:
        yield client


def best(service, **query):
    answer = service.post("", data={"queries": json.dumps({"q": query})}).raise_for_status().json()
    assert answer == service.get("", params={"queries": json.dumps({"q": query})}).json()
    return next(((found["id"], found["match"]) for found in answer["q"]["result"]), None)


def test_types_properties_and_ids_choose_the_match(service):
    assert best(service, query="quicksilver") == ("Mercury (element)", True)
    assert best(service, query="paris", type="town") == ("p/Texas&", True)
    assert best(service, query="Paris", type=["town", "city"], type_strict="all") is None
    assert best(service, query="Paris", properties=[{"pid": "land", "v": [{"id": "FRANCE"}]}]) == (
        "p/France&",
        True,
    )
    context = [{"pid": "notes", "v": "the Roman god of trade, a messenger"}]
    assert best(service, query="Mercury", properties=context)[0] == "Mercury (god)"
    assert best(service, query="Coventri")[0] == "Coventry"
    assert best(service, query=" ") is None
    assert best(service, query="007") == ("007", True)
    assert best(service, query="007", type="town") != ("007", True)


def test_references_ids_and_wikidatas_classes_tell_namesakes_apart(service, sample_kb):
    sample_kb.register(
        {"id": f"v{n}", "name": "Valmont", "same_as": [f"wikidata:Q{n}"], "attributes": attributes}
        for n, attributes in (
            (70, {"country": "Q142", "instance_of": ["Q515"]}),
            (9513, {"country": "Q30", "instance_of": ["Q5"]}),
        )
    )
    for pid, value in (
        ("country", {"id": "Q30", "name": "United States"}),
        ("id", "v9513"),
        ("id", {"id": "v9513", "name": "Valmont"}),
        ("same_as", "wikidata:Q9513"),
        ("same_as", {"id": "Q9513", "name": "Valmont"}),
    ):
        for name in ("Valmont", ""):
            assert best(service, query=name, properties=[{"pid": pid, "v": value}]) == ("v9513", True), pid
    assert best(service, query="Valmont", type="Q515") == ("v70", True)


def test_scores_and_matches_are_those_of_linking(service, sample_kb):
    for name in ("Mercury", "Paris", "Coventri", "Wendel Harrowby"):
        (mention,) = sample_kb.link([document(name, name, cells={})], top_k=3)[0].mentions
        queries = json.dumps({"q": {"query": name, "limit": 3}})
        found = service.post("", data={"queries": queries}).json()["q"]["result"]
        assert [(each["id"], each["score"], each["match"]) for each in found] == [
            (link.id, round(100 * link.score, 2), link == mention.link) for link in mention.alternatives
        ]


def test_no_cell_fails_its_batch(service):
    many = [{"pid": "notes", "v": ["x" * 2000] * 150}, {"pid": "land", "v": float("nan")}]
    cells = ["word " * 400, 1990, float("nan"), "N/A"]
    queries = {str(n): {"query": cell, "properties": many} for n, cell in enumerate(cells)}
    answer = service.post("", data={"queries": json.dumps(queries | {"q": {"query": "Coventry"}})})
    assert answer.raise_for_status().json()["q"]["result"][0]["id"] == "Coventry"


@pytest.mark.parametrize(
    "headers",
    [
        {"Forwarded": 'for=192.0.2.1;proto=https;host="kb.example"'},
        {"X-Forwarded-Proto": "https, http", "X-Forwarded-Host": "kb.example"},
    ],
)
def test_behind_a_proxy_the_manifest_gives_the_public_addresses(service, headers):
    manifest = service.get("", headers=headers)
    assert manifest.json()["view"]["url"] == "https://kb.example/v1/reconcile/preview?id={{id}}"
    assert "http://" not in manifest.text


def test_the_manifests_addresses_complete_and_preview(service):
    manifest = service.get("").json()
    assert manifest["versions"] == ["0.2"]
    found = service.get("".join(manifest["suggest"]["entity"].values()), params={"prefix": "par"}).json()[
        "result"
    ]
    assert [entity["name"] for entity in found[:2]] == ["Paris", "Paris"]
    preview = service.get(manifest["preview"]["url"].replace("{{id}}", "p%2FTexas%26"))
    assert "&lt;b&gt;A town" in preview.text


def test_a_query_without_a_name_finds_the_entities_with_all_its_properties(service):
    def having(type=None, **values):
        return best(service, type=type, properties=[{"pid": pid, "v": v} for pid, v in values.items()])

    assert having(sku="4471") == having(id="007") == having(tags="b", sku=4471, other="") == ("007", True)
    assert having(sku="4472") is having(sku="4471", land="France") is having("town", sku="4471") is None
    assert having(land=["France", "Texas"])[1] is False


def test_the_preview_is_for_people_even_of_an_absent_entity(service):
    shown = service.get("preview", params={"id": "007"}).text
    assert all(part in shown for part in ("> a, b<", "> true<", "> w: 2<"))
    assert "gone" not in shown
    absent = service.get("preview", params={"id": "<x>"})
    assert (absent.status_code, absent.headers["content-type"]) == (404, "text/html; charset=utf-8")
    assert "No entity has the id <strong>&lt;x&gt;" in absent.text


def test_data_extension_proposes_attributes_and_gives_their_values(service, sample_kb):
    def proposed(**params):
        address = "".join(service.get("").json()["extend"]["propose_properties"].values())
        return [each["id"] for each in service.get(address, params=params).json()["properties"]]

    assert proposed(type="town", limit=3) == ["Land", "kind", "id"]
    assert proposed(type="entity", prefix="s") == ["SKU", "same_as"]
    assert proposed(prefix="s", cursor=1) == ["same_as"]
    expected = {
        "sku": [{"int": 4471}],
        "tags": [{"str": "a"}, {"str": "b"}],
        "gone": [],
        "new": [{"str": "true"}],
        "big": [{"str": str(2**31)}],
        "box": [{"str": '{"w": 2}'}],
        "lat": [{"float": 1.5}],
        "name": [{"str": "Kite"}],
    }
    sample_kb.merge("Sun", "007")
    asked = {"ids": ["007", "Sun", "absent"], "properties": [{"id": name} for name in expected]}
    answer = service.post("", data={"extend": json.dumps(asked)}).json()
    assert answer["rows"] == {"007": expected, "Sun": expected, "absent": {name: [] for name in expected}}
    assert [column["id"] for column in answer["meta"]] == list(expected)
    assert "extend: ids" in service.get("", params={"extend": '{"properties": []}'}).json()["detail"]


def test_only_local_and_named_sites_may_read_it_and_only_it(service):
    def allowed(origin, path=""):
        return (
            service.get(path, headers={"Origin": origin}).headers.get("access-control-allow-origin") == origin
        )

    assert (allowed("http://127.0.0.1:3333"), allowed("https://bench.example")) == (True, True)
    assert not allowed("http://localhost.other.example")
    assert not allowed("http://127.0.0.1:3333", service.base_url.join("/v1/kb"))


def test_bad_queries_are_explained_and_closed_reads_need_the_token(service, served):
    many = json.dumps({n: {"query": "a"} for n in range(21)})
    for body, status in (("queries={", 400), ("{}", 400), ("queries=%ff", 400), (f"queries={many}", 413)):
        assert service.post("", content=body).status_code == status
    assert "queries.q: query" in service.post("", content='queries={"q": {"query": []}}').json()["detail"]
    closed = served(open_reads=False)
    for path in ("?queries={}", "?extend={}", "/suggest", "/properties", "/preview?id=Sun"):
        assert service.get(f"{closed}/v1/reconcile{path}").status_code == 401
    assert service.post(f"{closed}/v1/reconcile", content="queries={}").status_code == 401
    assert service.get(f"{closed}/v1/reconcile").json()["authentication"]["name"] == "Authorization"
    assert "authentication" not in service.get("").json()


def test_the_reconciler_package_reconciles_a_column(service):
    table = pd.DataFrame({"name": ["Paris", "PARIS"], "land": ["Texas", "France"]})
    address = str(service.base_url)
    found = reconcile(
        table["name"], property_mapping={"land": table["land"]}, reconciliation_endpoint=address
    )
    assert list(found["id"]) == ["p/Texas&", "p/France&"]


@pytest.mark.slow
@pytest.mark.skipif(not REFINE.exists(), reason="OpenRefine is not installed; run `make test-slow`")
def test_openrefine_reconciles_and_extends_a_column(sample_kb, sample_path, tmp_path):
    sample_kb.register(TOWNS)
    sample_kb.edit("p/Texas&", attributes={"barcode": 4006381333931})
    with Service(sample_path) as serving:
        address = f"http://127.0.0.1:{serving.port}/v1/reconcile"
        rows = in_openrefine(address, serving.client.get("reconcile").json(), tmp_path)
    recons = [rows["pool"]["recons"][str(row["cells"][0]["r"])] for row in rows["rows"]]
    assert [recon.get("m", {}).get("id") for recon in recons] == [
        "p/Texas&",
        "p/France&",
        "Mercury (element)",
        None,
    ]
    assert [row["cells"][2]["v"] for row in rows["rows"][:2]] == ["town", "city"]
    assert rows["rows"][0]["cells"][3]["v"] == "4006381333931"


def in_openrefine(address, manifest, tmp_path):
    """The rows after a column is reconciled and extended. One of its cells is very long."""
    port, home = free_port(), REFINE / "opt" / "openrefine"
    command = [
        home / "refine",
        "-i",
        "127.0.0.1",
        "-p",
        str(port),
        "-d",
        tmp_path,
        "-x",
        "refine.headless=true",
    ]
    process = subprocess.Popen(command, env=os.environ | {"JAVA_HOME": str(REFINE)})
    try:
        wait_until(lambda: listens(port), process)
        refine = httpx.Client(base_url=f"http://127.0.0.1:{port}/command/core", trust_env=False, timeout=60)
        refine.params = {"csrf_token": refine.get("get-csrf-token").json()["token"]}
        table = {
            "project-file": ("t.csv", f"name,land\nParis,Texas\nParis,France\nquicksilver,\n{'x' * 1500},\n")
        }
        made = refine.post("create-project-from-upload", files=table, data={"format": "text/line-based/*sv"})
        refine.params = refine.params.merge(httpx.URL(made.headers["location"]).params)
        config = {name: manifest[name] for name in ("identifierSpace", "schemaSpace")}
        config |= {"mode": "standard-service", "service": address, "autoMatch": True}
        config["columnDetails"] = [{"column": "land", "propertyName": "land", "propertyID": "land"}]
        refine.post("reconcile", data={"columnName": "name", "config": json.dumps(config), "engine": "{}"})
        wait_until(lambda: not refine.get("get-processes").json()["processes"], process)
        wanted = {
            "baseColumnName": "name",
            "columnInsertIndex": 1,
            "endpoint": config["service"],
            "engine": "{}",
        }
        wanted |= {name: manifest[name] for name in ("identifierSpace", "schemaSpace")}
        refine.post(
            "extend-data", data=wanted | {"extension": '{"properties": [{"id": "kind"}, {"id": "barcode"}]}'}
        )
        wait_until(lambda: not refine.get("get-processes").json()["processes"], process)
        return refine.get("get-rows").json()
    finally:
        kill_tree(process)
