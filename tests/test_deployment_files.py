"""The files in jobs/ and serve_configs/, on a real Ray head that stays on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest
import yaml
from helpers import ROOT, SAMPLE, document, free_port, wait_until

from kbexpand import KnowledgeBase
from kbexpand.pipelines.cluster import LOOPBACK

BIN = Path(sys.executable).parent
TOKEN = "a token for tests"


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def cluster():
    """Runs one of Ray's programs against the head."""
    dashboard = free_port()
    with tempfile.TemporaryDirectory() as home:  # Ray's socket paths must be short.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")  # See `cluster._start_private`.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        environment |= LOOPBACK | {
            "HOME": home,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "KBEXPAND_TOKEN": TOKEN,
            "RAY_AUTH_TOKEN": TOKEN.encode().hex(),
            "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
            "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"],
        }
        ports = {"port": free_port(), "dashboard-port": dashboard, "dashboard-agent-listen-port": free_port()}
        start = ["ray", "start", "--head", "--block", "--num-cpus=6", f"--temp-dir={home}/ray"]
        start += ["--object-store-memory=500000000", *(f"--{name}={port}" for name, port in ports.items())]
        with subprocess.Popen(start, env=environment, stdout=subprocess.DEVNULL) as head:

            def run(*command):
                address = {"RAY_DASHBOARD_ADDRESS": f"http://127.0.0.1:{dashboard}"}
                address["RAY_API_SERVER_ADDRESS"] = address["RAY_DASHBOARD_ADDRESS"]
                return subprocess.run(
                    command, env=environment | address, cwd=ROOT, capture_output=True, text=True
                )

            run.head = head
            try:
                wait_until(lambda: listens(dashboard), head)
                wait_until(lambda: run("ray", "job", "list").returncode == 0, head)
                yield run
            finally:
                head.terminate()


@pytest.fixture(scope="module")
def kb(cluster, tiny_base, tmp_path_factory):
    corpus, model, kb, recipe = (
        tmp_path_factory.mktemp("jobs") / name for name in ("c", "m", "kb", "r.yaml")
    )
    recipe.write_text(yaml.safe_dump({"base": tiny_base, "description": {"epochs": 1}}))
    records = ["--entities", SAMPLE / "entities.jsonl", "--documents", SAMPLE / "documents.jsonl"]
    jobs = {
        "ingest.py": ["records", *records, "--out", corpus],
        "train.py": [corpus, "--out", model, "--config", recipe, "--workers", "1"],
        "expand.py": [corpus, "--kb", kb, "--model", model],
    }
    assert jobs.keys() == {path.name for path in (ROOT / "jobs").glob("*.py")}
    for job, arguments in jobs.items():
        result = cluster("ray", "job", "submit", "--working-dir", "jobs", "--", "python", job, *arguments)
        assert result.returncode == 0, result.stdout + result.stderr
    return kb


def test_the_jobs_build_a_knowledge_base(kb):
    info = KnowledgeBase(kb).info()
    assert (info["sources"], info["model"]["trained"]) == ({"c": 31}, True)


@pytest.mark.parametrize(("name", "anonymous_read"), [("laptop", 200), ("cluster", 401)])
def test_each_serve_config_registers_and_links(cluster, kb, tmp_path, name, anonymous_read):
    config, port = yaml.safe_load((ROOT / "serve_configs" / f"{name}.yaml").read_text()), free_port()
    config["http_options"] = {"host": "127.0.0.1", "port": port}
    config["applications"][0]["args"]["kb"] = str(kb)
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    result = cluster("serve", "deploy", path)
    assert result.returncode == 0, result.stdout + result.stderr

    wait_until(lambda: listens(port), cluster.head)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", timeout=120, trust_env=False) as client:
        wait_until(lambda: client.get("/kb").status_code == anonymous_read, cluster.head)
        assert client.put(f"/entities/{name}", json={"name": name}).status_code == 401
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        version = client.put(f"/entities/{name}", json={"name": name}).raise_for_status().json()["kb_version"]
        for _ in range(6):  # Whichever replica answers.
            answer = client.post("/link", json={"documents": [document(f"The {name}.", name)]}).json()
            assert (answer["documents"][0]["mentions"][0]["link"]["id"], answer["kb_version"]) == (
                name,
                version,
            )
    assert cluster("serve", "shutdown", "--yes").returncode == 0
    wait_until(lambda: "kbexpand" not in cluster("serve", "status").stdout, cluster.head)
