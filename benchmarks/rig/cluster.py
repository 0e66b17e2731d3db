"""A Ray head and further nodes, each from `ray start`, that stay on loopback."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import yaml

from kbexpand.pipelines.cluster import LOOPBACK
from rig.processes import descendants, free_port, kill_tree, listens, wait_until
from rig.serving import TOKEN, client_of, is_ready

ROOT = Path(__file__).parents[2]
_NODE_PORTS = ("dashboard-agent-listen-port", "dashboard-agent-grpc-port", "metrics-export-port")
_RAY_ON_LOOPBACK = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER, services.node_ip_address_from_perspective = True, lambda _: "127.0.0.1"
main()
"""
"""The variable that keeps Ray on loopback also makes `ray start` refuse to join a head. Unset, it would have
every process look up an outside route and listen there. So it stays, and only that refusal is lifted."""


class Cluster:
    """Ray's nodes, and the programs that talk to them."""

    head = "127.0.0.1"

    def __init__(self, home: str) -> None:
        self._home = home
        self._gcs = free_port()
        self._dashboard = free_port()
        self.nodes: list[subprocess.Popen] = []
        # Without this file, a head asks cloud metadata addresses which provider it runs on.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        self.environment = (inherited | LOOPBACK) | {
            "HOME": home,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "KBEXPAND_TOKEN": TOKEN,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": TOKEN.encode().hex(),
            "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.3",  # Each checkpoint waits for one.
        }
        self.address = f"http://{self.head}:{self._dashboard}"
        self.node_address = f"{self.head}:{self._gcs}"

    def add_node(self, cpus: int, gpus: int = 0) -> subprocess.Popen:
        """The first is the head. Each has its own cache. GPUs are only counted: none need be there."""
        head = ["--head", f"--port={self._gcs}", f"--dashboard-port={self._dashboard}"]
        role = [f"--address={self.node_address}"] if self.nodes else [*head, f"--temp-dir={self._home}/ray"]
        sizes = [f"--num-cpus={cpus}", f"--num-gpus={gpus}", "--object-store-memory=500000000"]
        ray = [sys.executable, "-c", _RAY_ON_LOOPBACK] if self.nodes else ["ray"]
        command = [*ray, "start", "--block", *role, *sizes, *(f"--{n}={free_port()}" for n in _NODE_PORTS)]
        cache = {"KBEXPAND_CACHE": str(self.cache(len(self.nodes)))}
        node = subprocess.Popen(command, env=self.environment | cache, stdout=subprocess.DEVNULL)
        self.nodes.append(node)
        wait_until(lambda: listens(self._dashboard) and descendants(node, "DashboardAgent"), node)
        return node

    def cache(self, node: int) -> Path:
        return Path(self._home, f"cache{node}")

    def run(self, *command: object, **variables: str) -> subprocess.CompletedProcess:
        """One of Ray's programs, or ours, against the head, with these variables changed."""
        address = dict.fromkeys(("RAY_DASHBOARD_ADDRESS", "RAY_API_SERVER_ADDRESS"), self.address)
        environment = self.environment | address | variables
        words = list(map(str, command))
        return subprocess.run(words, env=environment, cwd=ROOT, capture_output=True, text=True)

    def ask(self, method: str, path: str) -> httpx.Response:
        """The head's own HTTP interface, which answers sooner than Ray's programs start."""
        headers = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
        answer = httpx.request(method, self.address + path, headers=headers, timeout=300, trust_env=False)
        return answer.raise_for_status()

    def _application(self) -> dict[str, Any]:
        return self.ask("GET", "/api/serve/applications/").json()["applications"].get("kbexpand", {})

    def is_deployed(self) -> bool:
        """Tell whether every deployment has all its replicas."""
        return self._application().get("status") == "RUNNING"

    def running(self) -> dict[str, list[str]]:
        """Return, for each deployment, the address of each replica that is running."""
        deployments = self._application().get("deployments", {})
        return {
            name: [replica["node_ip"] for replica in deployment["replicas"] if replica["state"] == "RUNNING"]
            for name, deployment in deployments.items()
        }

    def replicas(self) -> dict[str, int]:
        """Return how many of each deployment are running."""
        return {name: len(addresses) for name, addresses in self.running().items()}

    @contextmanager
    def deployed(self, name: str, kb: object, **scaling: Any) -> Iterator[httpx.Client]:
        """Deploy a file of serve_configs/, with these settings in each `autoscaling_config`."""
        config = yaml.safe_load((ROOT / "serve_configs" / f"{name}.yaml").read_text())
        port = free_port()
        # The nodes may share an address, and then only one can listen.
        config |= {"http_options": {"host": self.head, "port": port}, "proxy_location": "HeadOnly"}
        (application,) = config["applications"]
        application["args"]["kb"] = str(kb)
        for deployment in application["deployments"]:
            deployment.get("autoscaling_config", {}).update(scaling)
        path = Path(self._home, "serve.yaml")
        path.write_text(yaml.safe_dump(config))
        result = self.run("serve", "deploy", path)
        assert result.returncode == 0, result.stdout + result.stderr
        try:
            with client_of(port, host=self.head) as client:
                wait_until(lambda: is_ready(client) and self.is_deployed(), self.nodes[0])
                yield client
        finally:
            self.ask("DELETE", "/api/serve/applications/")


@contextmanager
def cluster_of(*cpus: int) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # Ray's socket paths must be short.
        cluster = Cluster(home)
        try:
            for count in cpus:
                cluster.add_node(count)
            yield cluster
        finally:
            for node in cluster.nodes:
                kill_tree(node)
