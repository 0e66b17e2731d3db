"""The real `kbexpand serve`, in a process of its own."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
import syncs
from helpers import document, running, write_lines
from prometheus_client.parser import text_string_to_metric_families

from kbexpand import InputError
from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.service.launch import serving
from kbexpand.service.settings import Settings
from rig.processes import descendants, free_port, wait_until
from rig.serving import client_of, has_its_replicas

pytestmark = pytest.mark.slow

LIMITS = ["--max-request-bytes", 50_000, "--max-document-characters", 5000, "--max-items", 20]
LIMITS += ["--max-mentions", 50, "--max-candidates", 200]
SPAN = {"start": 0, "end": 1}


@pytest.fixture(scope="module")
def service(sample_original, tmp_path_factory):
    kb, port = shutil.copytree(sample_original, tmp_path_factory.mktemp("served") / "kb"), free_port()
    environment = {name: value for name, value in os.environ.items() if name != "KBEXPAND_TOKEN"}
    with running(
        "serve", "--kb", kb, "--port", port, *LIMITS, stdout=subprocess.PIPE, env=environment
    ) as server:
        name, _, token = server.stdout.readline().strip().partition("=")
        assert name == "KBEXPAND_TOKEN"
        with client_of(port, token=token) as early:  # It answers while Ray is still starting.
            version = early.put("/entities/early", json={"name": "Earlybird"}).json()["kb_version"]
            assert link(early, "Earlybird sang.", "Earlybird") == ("early", version)
            early.delete("/entities/early").raise_for_status()
            wait_until(lambda: has_its_replicas(early), server)
        yield kb, f"http://127.0.0.1:{port}/v1", token, server
    assert server.returncode == 0


@pytest.fixture
def client(service):
    headers = {"Authorization": f"Bearer {service[2]}"}
    with httpx.Client(base_url=service[1], headers=headers, timeout=60, trust_env=False) as client:
        yield client


def link(client, text, surface):
    answer = client.post("/link", json={"documents": [document(text, surface)]}).raise_for_status().json()
    found = answer["documents"][0]["mentions"][0]["link"]
    return found and found["id"], answer["kb_version"]


def detail(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
    return response.json()["detail"]


def test_places_are_preferred_by_a_point_and_returned_as_geojson(client):
    towns = [{"id": f"u{lat}", "name": "Ulverby", "location": {"lat": lat, "lon": 5}} for lat in (10, 50)]
    client.post("/entities", json={"entities": towns}).raise_for_status()
    request = {"documents": [{"text": "We drove to Ulverby."}], "near": {"lat": 50, "lon": 5}}
    (feature,) = client.post("/link", json=request | {"format": "geojson"}).json()["features"]
    assert (feature["properties"]["id"], feature["geometry"]["coordinates"]) == ("u50", [5, 50])
    assert "format" in detail(client.post("/link", json=request | {"format": "kml"}), 422)


@pytest.mark.parametrize("entity_id", ["hubble", "a/b//c/", "東京 100%25?#\n😀"])
def test_an_entity_is_linked_from_its_write_until_its_deletion(client, entity_id):
    path, text = f"/entities/{quote(entity_id)}", "😀 Hubble photographs galaxies from orbit."
    entity = {"name": "Hubble", "description": "A space telescope in orbit around the Earth."}
    assert link(client, text, "Hubble")[0] is None
    version = client.put(path, json=entity).json()["kb_version"]
    assert link(client, text, "Hubble") == (entity_id, version)
    stored = client.get(path).json()
    assert stored.items() >= {"id": entity_id, **entity}.items()
    assert client.put(path, json=stored).json() == {"kb_version": version + 1}
    assert client.get(f"/changes?since={version}").json()["changes"] == []
    assert client.get("/search", params={"q": "telescope in space"}).json()["entities"][0]["id"] == entity_id

    version = client.delete(path).json()["kb_version"]
    assert link(client, text, "Hubble") == (None, version)
    for method in ("GET", "DELETE"):
        assert repr(entity_id) in detail(client.request(method, path), 404)


def test_a_duplicate_is_warned_of_then_merged_and_edited(client):
    entity = {"name": "Europa", "description": "An icy moon of Jupiter.", "attributes": {"kind": "moon"}}
    assert client.put("/entities/e/1", json=entity).json().keys() == {"kb_version"}
    (warning,) = client.put("/entities/e/2", json=entity).json()["warnings"]
    assert (warning["id"], warning["duplicates"]) == ("e/2", ["e/1"])
    client.post("/merges", json={"from": "e/2", "into": "e/1"}).raise_for_status()
    version = client.patch("/entities/e/2", json={"add_aliases": ["Jupiter II"]}).json()["kb_version"]
    assert client.get("/entities/e/2").json()["id"] == "e/1"
    request = {"documents": [{"text": "Jupiter II is icy."}], "include": ["kind"], "top_k": 2}
    answer = client.post("/link", json=request).json()
    (mention,) = answer["documents"][0]["mentions"]
    assert (mention["alternatives"], answer["kb_version"]) == ([mention["link"]], version)
    assert (mention["link"]["id"], mention["link"]["attributes"]) == ("e/1", {"kind": "moon"})


def test_rows_of_a_job_beside_the_service_are_linked(service, client, tmp_path):
    entities = write_lines(tmp_path / "e.jsonl", [{"id": "titan", "name": "Titan", "description": "A moon."}])
    ingest_records([entities], [], tmp_path / "moons")
    assert link(client, "Titan is a moon.", "Titan")[0] is None
    expand(tmp_path / "moons", service[0])
    assert link(client, "Titan is a moon.", "Titan")[0] == "titan"
    assert client.get("/kb").json()["sources"]["moons"] == 1


def test_each_of_many_clients_reads_its_own_write(client):
    def write_and_link(number):
        name = f"Comet K{number}"
        client.post("/entities", json={"entities": [{"id": name, "name": name}]}).raise_for_status()
        return link(client, f"{name} has a tail.", name)[0]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(write_and_link, range(24))) == [f"Comet K{number}" for number in range(24)]


@pytest.mark.parametrize("header", [b"", b"Bearer", b"Bearer wrong", b"Bearer \xe9", b"Basic TOKEN"])
def test_writes_need_the_token_and_reads_on_loopback_do_not(service, client, header):
    client.headers = httpx.Headers({b"Authorization": header.replace(b"TOKEN", service[2].encode())})
    before = client.get("/kb").raise_for_status().json()
    for method, path in (("PUT", "/entities/x"), ("DELETE", "/entities/Sun"), ("POST", "/entities")):
        assert "Bearer" in detail(client.request(method, path, json={"name": "x"}), 401)
    for method, path in (("PATCH", "/entities/Sun"), ("POST", "/merges")):
        assert "Bearer" in detail(client.request(method, path, json={"name": "x"}), 401)
    assert client.get("/kb").json() == before


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("POST /link", b'{"documents": [', 400, "not valid JSON"),
        ("POST /link", b'{"documents": [{"text": "\\ud800"}]}', 400, "not valid JSON"),
        ("POST /link", {"text": "a"}, 422, "documents: is missing"),
        ("POST /link", {"documents": [], "topk": 1}, 422, "topk: is not a known field"),
        (
            "POST /link",
            {"documents": [{"text": "a", "mentions": [{"start": 0, "end": 2}]}]},
            422,
            "mentions[0]",
        ),
        ("POST /link", {"documents": [{"text": "a" * 5001}]}, 413, "documents[0].text"),
        ("POST /link", {"documents": [{"text": ""}] * 21}, 413, "the limit is 20"),
        ("POST /link", {"documents": [{"text": "a", "mentions": [SPAN] * 26}] * 2}, 413, "--max-mentions"),
        (
            "POST /link",
            {"documents": [{"text": "a", "mentions": [SPAN | {"candidates": ["a"] * 101}] * 2}]},
            413,
            "202 candidates",
        ),
        ("POST /link", b" " * 50_001, 413, "50,000 bytes"),
        ("POST /link", iter([b" " * 30_000] * 2), 413, "50,000 bytes"),
        ("PUT /entities/x", {"name": " "}, 422, "name: is blank"),
        ("PUT /entities/x", {"id": "y", "name": "Y"}, 422, "the body says 'y'"),
        ("POST /entities", {"entities": [{"id": "x", "name": "X"}, {"id": "y"}]}, 422, "entities[1]: name"),
        ("POST /link", {"documents": [], "top_k": 101}, 422, "top_k"),
        ("PATCH /entities/Sun", {"aliases": ["Sol"]}, 422, "add_aliases"),
        ("PATCH /entities/x", {}, 404, "'x'"),
        ("POST /merges", {"from": "Sun", "into": "x"}, 404, "'x'"),
        ("POST /merges", {"into": "Sun"}, 422, "from: is missing"),
        ("GET /search", b"", 422, "parameter q"),
        ("GET /search?q=a&limit=0", b"", 422, "parameter limit"),
        ("GET /link", b"", 405, "POST /v1/link"),
        ("GET /nothing", b"", 404, "POST /v1/link"),
    ],
    ids=range(23),
)
def test_a_bad_request_is_explained_and_changes_nothing(client, route, body, status, message):
    before = client.get("/kb").json()
    response = client.request(*route.split(), **{"json" if isinstance(body, dict) else "content": body})
    assert message in detail(response, status)
    assert client.get("/kb").json() == before


def test_the_page_and_reconciliation_are_served_too(client):
    assert "<textarea" in client.get(client.base_url.join("/")).raise_for_status().text
    answer = client.post("/reconcile", data={"queries": '{"q": {"query": "quicksilver"}}'})
    assert answer.json()["q"]["result"][0]["id"] == "Mercury (element)"


def test_it_runs_no_daemon_that_would_ask_cloud_metadata_addresses(service):
    assert descendants(service[3], "gcs_server")
    assert not descendants(service[3], "dashboard.py") + descendants(service[3], "DashboardAgent")


def test_a_port_in_use_is_named(sample_original):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="another --port"):
        serving(Settings(kb=str(sample_original)), "token", "127.0.0.1", taken.getsockname()[1]).__enter__()


def test_of_editors_with_one_etag_only_one_wins(client):
    path, new = "/entities/contested", {"If-None-Match": "*"}
    assert "has changed" in detail(client.put(path, json={"name": "A"}, headers={"If-Match": "*"}), 412)
    assert [client.put(path, json={"name": "A"}, headers=new).status_code for _ in range(2)] == [200, 412]
    seen = {"If-Match": client.get(path).headers["etag"]}

    def edit(number):
        if number % 2:
            return client.put(path, json={"name": "A", "aliases": [str(number)]}, headers=seen).status_code
        return client.patch(path, json={"add_aliases": [str(number)]}, headers=seen).status_code

    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(edit, range(6)))
    assert sorted(statuses) == [200] + [412] * 5
    assert (now := client.get(path)).json()["aliases"] == [str(statuses.index(200))]
    assert client.delete(path, headers=seen).status_code == 412
    assert client.delete(path, headers={"If-Match": now.headers["etag"]}).status_code == 200


def test_pages_of_changes_end_at_one_version_while_writes_go_on(client):
    since = client.get("/kb").json()["version"]
    client.post("/entities", json={"entities": [{"id": f"c{n}", "name": f"C{n}"} for n in range(3)]})
    version = client.post("/merges", json={"from": "c0", "into": "c1"}).json()["kb_version"]
    first = client.get("/changes", params={"since": since, "limit": 2}).json()
    client.delete("/entities/c2").raise_for_status()
    second = client.get("/changes", params={"since": since, "limit": 2, "cursor": first["next"]}).json()
    assert (first["kb_version"], second["kb_version"], second["next"]) == (version, version, None)
    assert sorted(tuple(change.values()) for change in first["changes"] + second["changes"]) == [
        ("c0", "merged", "c1"),
        ("c1", "added"),
        ("c2", "added"),
    ]
    assert client.get(f"/changes?since={version}").json()["changes"] == [{"id": "c2", "change": "removed"}]
    assert "newest is" in detail(client.get("/changes?since=99999"), 410)


def test_metrics_have_the_latency_and_each_replicas_size_and_lag(client):
    entities = client.get("/kb").json()["entities"]
    families = text_string_to_metric_families(client.get(client.base_url.join("/metrics")).text)
    samples = [sample for family in families for sample in family.samples]
    linker = {s.name: s.value for s in samples if s.labels.get("deployment") == "LightLinker"}
    assert (linker["kbexpand_entities"], linker["kbexpand_lag_versions"]) == (entities, 0)
    assert linker["kbexpand_tail_rows"] >= entities
    assert any(s.value for s in samples if s.name.endswith("seconds_count") and s.labels["route"] == "info")


@pytest.mark.skipif(not shutil.which("strace") or os.geteuid(), reason="attaching needs strace, and root")
def test_data_and_manifest_are_synced_before_the_acknowledgement(service, client, tmp_path):
    (registrar,) = descendants(service[3], ":Registrar")
    assert syncs.trace(client, registrar, service[0], tmp_path)


def test_schemathesis_finds_no_server_error(service, tmp_path):
    command = [Path(sys.executable).with_name("st"), "run", service[1].replace("/v1", "/openapi.json")]
    command += ["--header", f"Authorization: Bearer {service[2]}", "--phases", "fuzzing", "--seed", "0"]
    command += ["--checks", "not_a_server_error,response_schema_conformance,content_type_conformance"]
    command += ["--max-examples", os.environ.get("EXAMPLES", "8"), "--suppress-health-check", "all"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env={"NO_PROXY": "*"})
    assert (result.returncode, "Tested: 15" in result.stdout) == (0, True), result.stdout


def test_heavy_work_gives_way_to_light_reads(service, client):
    def niceness(process):
        return max(os.getpriority(os.PRIO_PROCESS, thread.id) for thread in process.threads())

    client.post("/link", json={"documents": [{"text": "Ask Ada. " * 100}]}).raise_for_status()
    for deployment in (":Linker", ":Registrar"):
        (replica,) = descendants(service[3], deployment)
        assert niceness(replica) > os.getpriority(os.PRIO_PROCESS, service[3].pid)
