"""Checks of a service on a cluster: fresh answers from two replicas, and autoscaling."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import httpx

from rig.cluster import Cluster
from rig.processes import wait_until
from trials.ledger import linked

QUICK = {"upscale_delay_s": 1, "downscale_delay_s": 3, "look_back_period_s": 2, "metrics_interval_s": 0.5}
"""In place of the files' delays."""


LONG = {"documents": [{"text": "Pair7 is here. " * 40}]}


def register_then_link(cluster: Cluster, client: httpx.Client, pairs: int) -> dict:
    def pair(number: int) -> None:
        name = f"Pair{number}"
        version = client.put(f"/entities/{name}", json={"name": name, "popularity": time.time()}).json()
        for rest in ("", " It is." * 100):  # The first goes to a light linker, and the second to another.
            found, answer = linked(client, name, rest)
            assert (found, "stale" in answer) == (name, False)
            assert answer["kb_version"] >= version["kb_version"]

    wait_until(lambda: cluster.replicas()["Linker"] == 2)
    before = _answered(client)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(pair, range(pairs)))
    shares = sorted((_answered(client) - before).values())
    assert len(shares) >= 2, "one replica answered them all"
    return {"register-then-link pairs": pairs, "stale": 0, "links by replica": shares}


def _answered(client: httpx.Client) -> Counter[str]:
    text = client.get(client.base_url.join("/metrics")).text
    found = re.findall(r'kbexpand_replica_requests{deployment="Linker",replica="(.+)"} (\d+)', text)
    return Counter({replica: int(count) for replica, count in found})


def scaling(
    cluster: Cluster,
    deployment: str,
    request: Callable[[str], httpx.Response],
    clients: int,
    while_up: Callable[[], object] = lambda: time.sleep(1),
) -> dict:
    """Load until a replica is added. One client then goes on, until it is taken away again."""
    statuses: Counter[int] = Counter()
    eased = threading.Event()
    done = threading.Event()

    def load(client: int) -> None:
        while not (eased if client else done).wait(0.2 * eased.is_set()):
            statuses[request(f"Load{client}x{statuses.total()}").status_code] += 1

    before = cluster.replicas()
    began = time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        loads = [pool.submit(load, client) for client in range(clients)]
        try:
            wait_until(lambda: cluster.replicas()[deployment] > before[deployment])
            peak = cluster.replicas()
            up = time.monotonic() - began
            while_up()
            eased.set()
            wait_until(lambda: cluster.replicas() == before)
            time.sleep(1)
        finally:
            eased.set()
            done.set()
    for finished in loads:
        finished.result()
    assert statuses.keys() == {200}, statuses
    assert peak | {deployment: before[deployment]} == before, "another deployment scaled too"
    times = {"up after s": round(up), "down after s": round(time.monotonic() - began - up)}
    return {"load on": deployment, "before": before, "peak": peak, **times, "statuses": dict(statuses)}
