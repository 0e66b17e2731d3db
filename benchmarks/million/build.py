"""Importing every source with the real commands. Wikipedia's import is served meanwhile, and killed once."""

import json
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx

from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.store.store import Store
from kbexpand.store.verify import faults
from million.sources import GEONAMES, SCORED_CATALOGUES, WIKIPEDIA, id_prefix
from results import Table
from rig.processes import PROGRAM, Usage, kill_tree, watch
from rig.serving import Service
from trials.ledger import linked

SMALL = "kb-100k"
LARGE = "kb"
_KILLED_AFTER = 50_000
"""Entities of Wikipedia."""
_SECONDS_BETWEEN_WRITES = 10


def build(data: Path, work: Path) -> Table:
    """Make both knowledge bases in `work`, and return what each step took."""
    kb = work / LARGE
    table = Table("million", ["entities", "processor minutes", "peak GB", "disk GB"])

    def report(step: str, usages: list[Usage]) -> None:
        figures = {
            "entities": len(Store(kb).last),
            "processor minutes": sum(usage.processor_seconds for usage in usages) / 60,
            "peak GB": max(usage.peak_gb for usage in usages),
            "disk GB": sum(path.stat().st_size for path in kb.rglob("*")) / 1e9,
        }
        table.add(step, figures)

    usages = [_import_catalogue(data, name, kb) for name in SCORED_CATALOGUES]
    shutil.copytree(kb, work / SMALL)
    names = sorted(path.name for path in (data / "catalogues").iterdir())
    usages += [_import_catalogue(data, name, kb) for name in names if name not in SCORED_CATALOGUES]
    report(f"{len(names)} catalogues", usages)
    report(
        "GeoNames",
        [_run("expand", data / "geo/geonames/entities.jsonl.zst", "--kb", kb, "--source", GEONAMES)],
    )
    report("Wikipedia", _import_wikipedia(data, work / WIKIPEDIA, kb))
    assert not list(faults(Store(kb)))
    return table


def _import_catalogue(data: Path, name: str, kb: Path) -> Usage:
    path = data / "catalogues" / name / "entities.jsonl.zst"
    return _run(
        "expand", path, "--kb", kb, "--model", ENGLISH_BASE, "--source", name, "--id-prefix", id_prefix(name)
    )


def _import_wikipedia(data: Path, corpus: Path, kb: Path) -> list[Usage]:
    files = "--entities", data / "wiki/entities.jsonl.zst", "--documents", data / "wiki/documents"
    ingest = _run("ingest", "records", *files, "--out", corpus)
    command = "expand", corpus, "--kb", kb, "--source", WIKIPEDIA
    store = Store(kb)
    enough = len(store.last) + _KILLED_AFTER
    with Service(kb) as service, _registering(service.client):
        process = subprocess.Popen([*PROGRAM, *command])
        killed = watch(process, until=lambda: len(store.snapshot()) > enough)
        assert process.poll() is None, "the import ended before it was killed"
        kill_tree(process)
        return [ingest, killed, _run(*command)]


def _run(*arguments: str | Path) -> Usage:
    process = subprocess.Popen([*PROGRAM, *arguments])
    usage = watch(process)
    assert process.returncode == 0
    return usage


@contextmanager
def _registering(client: httpx.Client) -> Iterator[None]:
    """Register an entity every few seconds, and link it with the next request."""
    done = threading.Event()
    registering: list[float] = []
    linking: list[float] = []

    def work() -> None:
        while not done.wait(_SECONDS_BETWEEN_WRITES):
            name = f"Skylark {len(linking) + 1000}"
            began = time.perf_counter()
            entity = {"id": name, "name": name, "description": "A weather satellite."}
            client.post("/entities", json={"entities": [entity]}).raise_for_status()
            registered = time.perf_counter()
            assert linked(client, name)[0] == name, "a link missed an acknowledged write"
            registering.append(registered - began)
            linking.append(time.perf_counter() - registered)

    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(work)
        try:
            yield
        finally:
            done.set()
        worker.result()
    for request, seconds in {"register": registering, "link": linking}.items():
        print(json.dumps({request: len(seconds), "median seconds": median(seconds), "most": max(seconds)}))
