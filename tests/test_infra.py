"""The files in infra/, read but never run. KubeRay's own fields have no schema here."""

import json
import re
import shlex
from importlib.metadata import version
from importlib.resources import files

import jsonschema
import kubernetes_validate
import pytest
import yaml
from helpers import ROOT
from ray.serve.config import AutoscalingConfig
from ray.serve.schema import ServeDeploySchema

from kbexpand.cli.app import parse as parse_command
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.records.errors import InputError
from kbexpand.service.settings import Settings

INFRA = ROOT / "infra"
KUBERNETES = "1.34"
RAY_FILES = ["kuberay/service.yaml", "kuberay/train.yaml", "kuberay/expand.yaml"]
SECRET = re.compile("TOKEN|SECRET|KEY|PASSWORD")


def read(name):
    return (INFRA / name).read_text()


def found(tree, key):
    """Every value of the key, at any depth."""
    if isinstance(tree, dict):
        if key in tree:
            yield tree[key]
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from found(branch, key)


def pod_templates(resource):
    return [*found(resource, "template"), *found(resource, "submitterPodTemplate")]


def check_compose(compose):
    schema = files("check_jsonschema") / "builtin_schemas/vendor/compose-spec.json"
    jsonschema.validate(compose, json.loads(schema.read_text()))
    for service in compose["services"].values():
        parse_command(service["command"])
        assert service["ports"] == ["127.0.0.1:8000:8000"]
        assert service["environment"]["KBEXPAND_TOKEN"].startswith("${KBEXPAND_TOKEN:?")
        for name, value in service["environment"].items():
            assert not SECRET.search(name) or value is None or value.startswith(f"${{{name}:?")


def check_policy(policy):
    kubernetes_validate.validate(policy, KUBERNETES, strict=True)
    assert [rule for rule in policy["spec"]["ingress"] if not rule.get("from")] == [
        {"ports": [{"port": 8000}]}
    ]


def check_ray(resource):
    assert list(found(resource, "rayVersion")) == [version("ray")]
    cluster = resource["spec"]["rayClusterConfig" if resource["kind"] == "RayService" else "rayClusterSpec"]
    assert cluster.get("authOptions") == {"mode": "token"}
    guarded = yaml.safe_load(read("kuberay/network-policy.yaml"))["spec"]["podSelector"]["matchLabels"]
    assert len(pod_templates(resource)) >= 2
    for template in pod_templates(resource):
        kubernetes_validate.validate({"apiVersion": "v1", "kind": "Pod", **template}, KUBERNETES, strict=True)
        assert guarded.items() <= template["metadata"]["labels"].items()
        assert template["spec"]["securityContext"]["runAsNonRoot"]
    for variables in found(resource, "env"):
        assert not [each for each in variables if SECRET.search(each["name"]) and "value" in each]
    if resource["kind"] == "RayService":
        check_serve(yaml.safe_load(resource["spec"]["serveConfigV2"]))
        head, *_ = found(cluster["headGroupSpec"], "containers")
        assert cluster["autoscalerOptions"]["securityContext"] == head[0]["securityContext"]
        secrets = {"kbexpand-s3", "kbexpand-tokens"}
    else:
        program, *arguments = shlex.split(resource["spec"]["entrypoint"])
        assert program == "kbexpand"
        parse_command(arguments)
        secrets = {"kbexpand-s3"}
    for template in found(resource, "template"):
        assert {reference["name"] for reference in found(template, "secretRef")} == secrets


def check_serve(config):
    ServeDeploySchema.model_validate(config, extra="forbid")
    assert not list(found(config, "env_vars"))
    (application,) = config["applications"]
    Settings.model_validate(application["args"], extra="forbid")
    assert [deployment["name"] for deployment in application["deployments"]] == ["Linker", "Registrar"]
    for scaling in found(config, "autoscaling_config"):  # The schema above takes any keys here.
        AutoscalingConfig.model_validate(scaling, extra="forbid")


CHECKS = {"compose.yaml": check_compose, "kuberay/network-policy.yaml": check_policy}
CHECKS |= dict.fromkeys(RAY_FILES, check_ray)


def test_every_file_has_a_check():
    assert {str(path.relative_to(INFRA)) for path in INFRA.rglob("*.yaml")} == set(CHECKS)


@pytest.mark.parametrize("name", CHECKS)
def test_a_file_is_valid(name):
    CHECKS[name](yaml.safe_load(read(name)))


INLINE = "env: [{name: KBEXPAND_TOKEN, value: abc}]\n              resources:"


@pytest.mark.parametrize(
    ("name", "right", "wrong", "error"),
    [
        ("compose.yaml", "shm_size", "shm_sise", jsonschema.ValidationError),
        ("compose.yaml", "KBEXPAND_TOKEN:?", "KBEXPAND_TOKEN:-", AssertionError),
        ("compose.yaml", "AWS_SECRET_ACCESS_KEY:", "AWS_SECRET_ACCESS_KEY: abc", AssertionError),
        ("compose.yaml", "127.0.0.1:8000:8000", "8000:8000", AssertionError),
        ("kuberay/network-policy.yaml", "namespaceSelector", "namespaceSelecter", jsonschema.ValidationError),
        ("kuberay/network-policy.yaml", "port: 8000", "port: 8265", AssertionError),
        ("kuberay/service.yaml", "limits", "limit", jsonschema.ValidationError),
        ("kuberay/service.yaml", "resources:", INLINE, AssertionError),
        ("kuberay/service.yaml", "kbexpand-tokens", "kbexpand-token", AssertionError),
        ("kuberay/service.yaml", "proxy_location", "proxy_locaton", ValueError),
        ("kuberay/service.yaml", "num_cpus", "num_cpu", ValueError),
        ("kuberay/service.yaml", "upscale_delay_s", "upscale_delay", ValueError),
        ("kuberay/service.yaml", "kb: s3", "kbs: s3", ValueError),
        ("kuberay/service.yaml", "mode: token", "mode: disabled", AssertionError),
        ("kuberay/expand.yaml", "authOptions", "authOption", AssertionError),
        ("kuberay/expand.yaml", "restartPolicy", "restartPolcy", jsonschema.ValidationError),
        ("kuberay/expand.yaml", "part-of", "part_of", AssertionError),
        ("kuberay/expand.yaml", "--workers", "--worker", InputError),
    ],
)
def test_a_mistake_is_caught(name, right, wrong, error):
    assert right in read(name)
    mistaken = yaml.safe_load(read(name).replace(right, wrong, 1))
    with pytest.raises(error):
        CHECKS[name](mistaken)


def test_the_image_serves_without_root():
    last_stage = read("Dockerfile").split("\nFROM ")[-1]
    assert re.findall("^USER (.*)", last_stage, re.M) == ["1000:1000"]
    assert re.findall("^EXPOSE (.*)", last_stage, re.M) == ["8000"]
    (command,) = re.findall("^CMD (.*)", last_stage, re.M)
    parse_command(json.loads(command))


def test_the_image_fetches_both_default_bases_and_checks_them(monkeypatch):
    """The image is offline, so it must fetch them by the call that makes a knowledge base's model."""
    loaded = []
    monkeypatch.setattr("kbexpand.model.kinds.untrained_model", loaded.append)
    for program in re.findall('"(from kbexpand.*)"', read("Dockerfile")):
        exec(program)
    assert loaded == [ENGLISH_BASE, MULTILINGUAL_BASE] * 2


def test_the_gpu_image_has_kernels_for_blackwell():
    from torch.cuda import PYTORCH_RELEASES_CODE_CC

    for text in (read("Dockerfile"), (ROOT / "docs/operations.md").read_text()):
        ((major, minor),) = re.findall(r"COMPUTE=cu(\d\d)(\d)", text)
        assert PYTORCH_RELEASES_CODE_CC[f"{major}.{minor}"]["x86_64"] >= {80, 90, 100, 120}


def test_the_policy_admits_the_operator_however_it_was_installed():
    (rule,) = next(found(yaml.safe_load(read("kuberay/network-policy.yaml")), "matchExpressions"))
    assert rule == {
        "key": "app.kubernetes.io/name",
        "operator": "In",
        "values": ["kuberay-operator", "kuberay"],
    }


def test_the_image_copies_only_what_the_builder_is_sent():
    sent = re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", read("Dockerfile"), re.M)).split()
    assert sorted(copied) == sorted(sent)
    assert all((ROOT / name).exists() for name in sent)
