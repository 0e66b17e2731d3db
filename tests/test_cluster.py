"""The files in jobs/ and serve_configs/, on a real head and a second node, with everything stored in S3."""

from contextlib import suppress

import psutil
import pytest
import yaml
from helpers import ROOT, SAMPLE

from kbexpand import InputError, KnowledgeBase
from kbexpand.service.app import build
from rig.cluster import cluster_of
from rig.processes import descendants
from rig.s3 import BUCKET
from trials import replicas

CORPUS, MODEL, KB, COPY = (f"s3://{BUCKET}/cluster/{name}" for name in ("c", "m", "kb", "copy"))


@pytest.fixture(scope="module")
def cluster(s3):
    with cluster_of(1) as cluster:
        cluster.add_node(6, gpus=1)
        yield cluster


@pytest.fixture(scope="module")
def kb(cluster, tiny_base, tmp_path_factory):
    recipe = tmp_path_factory.mktemp("jobs") / "r.yaml"
    unchecked = {"max_pages": 0}  # On a random base, whether the check keeps the trained model is chance.
    recipe.write_text(yaml.safe_dump({"base": tiny_base, "description": {"epochs": 1}, "check": unchecked}))
    records = ["--entities", SAMPLE / "entities.jsonl", "--documents", SAMPLE / "documents.jsonl"]
    jobs = {
        "ingest.py": ["records", *records, "--out", CORPUS, "--workers", 2],
        "train.py": [CORPUS, "--out", MODEL, "--config", recipe, "--workers", 1, "--gpus", 0],
        "expand.py": [CORPUS, "--kb", KB, "--model", MODEL, "--gpus", 1],  # Only the second node has one.
        "reencode.py": ["--kb", KB, "--model", tiny_base, "--out", COPY],
    }
    assert jobs.keys() == {path.name for path in (ROOT / "jobs").glob("*.py")}
    for job, arguments in jobs.items():
        result = cluster.run("ray", "job", "submit", "--working-dir", "jobs", "--", "python", job, *arguments)
        assert result.returncode == 0, result.stdout + result.stderr
    return KB


@pytest.mark.slow
def test_the_jobs_build_a_knowledge_base_and_copy_it(cluster, kb):
    infos = [KnowledgeBase(address).info() for address in (kb, COPY)]
    assert [(i["sources"], i["model"]["trained"]) for i in infos] == [({"c": 31}, True), ({"c": 31}, False)]
    assert list(cluster.cache(1).glob("*/models/*/model.json"))


@pytest.mark.slow
def test_both_nodes_talk_only_on_loopback(cluster, kb):
    for process in (process for node in cluster.nodes for process in descendants(node, "")):
        with suppress(psutil.NoSuchProcess):
            peers = {connection.raddr.ip for connection in process.net_connections() if connection.raddr}
            assert peers <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.slow
def test_the_command_line_submits_follows_and_stops_a_job(cluster, kb, tmp_path):
    failed = cluster.run("kbexpand", "job", "submit", "versions", "--kb", f"a b; touch {tmp_path}/ran")
    assert (failed.returncode, "ran is not a knowledge base" in failed.stderr) == (1, True)
    assert not list(tmp_path.iterdir())
    endless = "changes", "--kb", kb, "--since", 0, "--follow"
    job = cluster.run("kbexpand", "job", "submit", "--no-wait", "--", *endless).stdout.strip()
    assert cluster.run("kbexpand", "job", "stop", job).stdout == f"{job}: stopped\n"
    assert "kbexpand job list" in cluster.run("kbexpand", "job", "follow", "absent").stderr


@pytest.mark.slow
@pytest.mark.parametrize("token", ["wrong", ""])
def test_a_wrong_or_missing_ray_token_is_named_as_the_cause(cluster, token, tmp_path):
    listing = cluster.run("kbexpand", "job", "list", RAY_AUTH_TOKEN=token)
    ingest = "ingest", "records", "--entities", SAMPLE / "entities.jsonl", "--out", tmp_path / "corpus"
    joining = cluster.run("kbexpand", *ingest, RAY_AUTH_TOKEN=token, RAY_ADDRESS=cluster.node_address)
    for result in (listing, joining):
        assert result.returncode == 2
        assert "needs the right Ray token" in result.stderr
        assert "Set RAY_AUTH_TOKEN" in result.stderr


@pytest.mark.slow
def test_two_linkers_answer_freshly_and_scale_apart_from_the_registrar(cluster, kb):
    with cluster.deployed("laptop", kb, **replicas.QUICK) as client:
        assert client.get("/kb", headers={"Host": "evil.example"}).status_code == 421
        assert client.put("/entities/x", headers={"Authorization": ""}).status_code == 401
        added = {"while_up": lambda: replicas.register_then_link(cluster, client, 24)}
        replicas.scaling(cluster, "Linker", lambda _: client.post("/link", json=replicas.LONG), 16, **added)


@pytest.mark.parametrize("path", sorted((ROOT / "serve_configs").iterdir()), ids=lambda path: path.stem)
def test_each_serve_config_is_valid_and_needs_a_token(path, monkeypatch):
    from ray.serve.config import AutoscalingConfig
    from ray.serve.schema import ServeDeploySchema

    config = ServeDeploySchema.model_validate(yaml.safe_load(path.read_text()))
    (application,) = config.applications
    assert not application.args.get("open_reads")
    for deployment in (d for d in application.deployments if d.name not in ("Gateway", "LightLinker")):
        assert deployment.name in ("Linker", "Registrar")
        assert deployment.autoscaling_config.keys() <= AutoscalingConfig.model_fields.keys()
    monkeypatch.setenv("KBEXPAND_TOKEN", "set")
    build(application.args)
    monkeypatch.setenv("KBEXPAND_TOKEN", " ")
    with pytest.raises(InputError, match="KBEXPAND_TOKEN is not set"):
        build(application.args)
