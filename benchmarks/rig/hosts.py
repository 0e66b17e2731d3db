"""A Ray cluster of separate hosts: namespaces on one bridge, each with a private /tmp for its home and cache.

The bridge is itself in a network namespace that has no route out. All of it goes when its processes end.
"""

import os
import subprocess
import sys
from pathlib import Path

from rig.cluster import Cluster
from rig.processes import wait_until

ISOLATED = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
"""The beginning of a command that runs in new namespaces. What it starts ends with it."""
BRIDGE = "10.77.0.1"
_MOST_HOSTS = 9
_HOST = """
set -e
hostname "$0"
mount -t tmpfs none /tmp
mount -t tmpfs none /dev/shm
mkdir "$HOME"
echo '{}' > "$HOME/ray_bootstrap_config.yaml"  # Without it, a head asks cloud metadata addresses.
until ip link show eth0 > /dev/null 2>&1; do sleep 0.1; done
ip address add "$HOST_ADDRESS/24" dev eth0
ip link set eth0 up
ip link set lo up
"$@"
"""
_CUT = """
table inet cut {
    chain in { type filter hook input priority 0; iifname "eth0" drop; }
    chain out { type filter hook output priority 0; oifname "eth0" drop; }
}
"""


def address_of(number: int) -> str:
    """Return the address of the host that was started after so many others."""
    return f"10.77.0.{10 + number}"


def build_bridge(folder: Path) -> None:
    """Make the bridge and the hosts' names. Call this in a process that runs `ISOLATED`."""
    routes = subprocess.run(["ip", "route", "show"], check=True, capture_output=True).stdout
    assert not routes, "this must run in a new network namespace"
    _ip("link set lo up", "link add br0 type bridge", f"address add {BRIDGE}/24 dev br0", "link set br0 up")
    names = "".join(f"{address_of(number)} host{number}\n" for number in range(_MOST_HOSTS))
    for name, content in (("hosts", f"127.0.0.1 localhost\n{names}"), ("resolv.conf", "")):
        (folder / name).write_text(content)
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)


def _ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Hosts(Cluster):
    """They share this machine's installed programs, and nothing that they write but S3."""

    head = address_of(0)

    def __init__(self, home: str) -> None:
        super().__init__(home)
        for name in ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "GLOO_SOCKET_IFNAME"):
            del self.environment[name]  # These keep Ray and training on loopback.
        self.environment = {
            name: value for name, value in self.environment.items() if not name.lower().endswith("_proxy")
        }
        search_path = [str(Path(__file__).with_name("on_a_host")), *sys.path]
        self.environment |= {"PYTHONPATH": os.pathsep.join(search_path), "HOST_ADDRESS": BRIDGE}

    def add_node(self, cpus: int, gpus: int = 0) -> subprocess.Popen:
        """Start a host with an empty disk. The first is the head."""
        number = len(self.nodes)
        address = address_of(number)
        head = [
            "--head",
            f"--port={self._gcs}",
            f"--dashboard-host={address}",
            f"--dashboard-port={self._dashboard}",
        ]
        role = [f"--address={self.node_address}"] if number else head
        sizes = [f"--num-cpus={cpus}", f"--num-gpus={gpus}", "--object-store-memory=500000000"]
        ray = ["ray", "start", "--block", f"--node-ip-address={address}", *role, *sizes]
        private = {
            "HOME": "/tmp/home",
            "KBEXPAND_CACHE": "/tmp/home/cache",
            "TMPDIR": "/tmp",
            "HOST_ADDRESS": address,
            "PYTHONUNBUFFERED": "1",
        }
        command = [*ISOLATED, "sh", "-c", _HOST, f"host{number}", *ray]
        node = subprocess.Popen(command, env=self.environment | private, stdout=subprocess.PIPE)
        self.nodes.append(node)
        wait_until(lambda: self.disk(number, "home").exists(), node)
        _ip(
            f"link add veth{number} type veth peer eth0 netns {node.pid}",
            f"link set veth{number} master br0 up",
        )
        assert any(b"--block" in line for line in node.stdout), "Ray did not start"
        return node

    def disk(self, number: int, name: str) -> Path:
        """Return the way from here to /tmp/NAME on a host."""
        return Path(f"/proc/{self.nodes[number].pid}/root/tmp", name)

    def attempts_to_leave(self, number: int) -> int:
        """Return how often a host's processes have asked for an address beyond the bridge."""
        names, counts = map(
            str.split, Path(f"/proc/{self.nodes[number].pid}/net/snmp").read_text().splitlines()[:2]
        )
        return int(counts[names.index("OutNoRoutes")])

    def cut_off(self, number: int) -> None:
        """Drop every packet to or from a host. Its processes go on running."""
        command = ["nsenter", "--net", f"--target={self.nodes[number].pid}", "nft", "--file", "-"]
        subprocess.run(command, input=_CUT, text=True, check=True)
