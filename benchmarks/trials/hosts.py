"""Every job on three hosts that share only S3, with a host cut off in the middle of each. It needs root."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import yaml

from kbexpand import KnowledgeBase
from kbexpand.files.s3 import any_path
from kbexpand.model.storage import MODEL
from kbexpand.sources.corpus import Corpus
from kbexpand.store.changes import versions
from kbexpand.store.store import KB, Store
from kbexpand.store.verify import faults
from kbexpand.training.run_folder import RunOutput
from rig.cluster import ROOT
from rig.hosts import BRIDGE, ISOLATED, Hosts, address_of, build_bridge
from rig.processes import descendants, free_port, kill_tree, wait_until
from rig.s3 import BUCKET, s3_server
from rig.serving import client_of, is_ready
from trials import replicas
from trials.ledger import Ledger

STAGES = ("ingest", "train", "expand", "serve", "scale")
_PAGES = 12_000
_PAGE = """<page><title>Item {0}</title><ns>0</ns><id>{0}</id>
<revision><text>Item {0} is a thing that stands beside [[Item {1}]].</text></revision></page>"""
_CHECKPOINT_SECONDS = 4
_CPUS = 2
"""That each host offers."""
_CORPUS = f"s3://{BUCKET}/corpus"


def run(folder: Path, base: Path, stages: Sequence[str] = STAGES) -> Iterator[dict]:
    """Yield the figures of each stage. `expand` needs `ingest` before it."""
    command = [*ISOLATED, sys.executable, "-m", __name__, folder, base, *stages]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        yield from map(json.loads, process.stdout)
    assert process.returncode == 0, "a promise was broken"


class _Trial:
    def __init__(self, hosts: Hosts, base: Path) -> None:
        self.hosts = hosts
        self.base = base
        self.others: list[int] = []
        """The hosts that are connected, beside the head."""
        hosts.add_node(_CPUS)
        shutil.copytree(base, hosts.disk(0, "base"))  # A job's files are on the head, which runs it.

    def fill_up(self) -> None:
        """Replace the hosts that were cut off."""
        while len(self.others) < 2:
            self.others.append(len(self.hosts.nodes))
            self.hosts.add_node(_CPUS)

    def _submit(self, *command: object) -> str:
        submitted = self.hosts.run("kbexpand", "job", "submit", "--no-wait", *command)
        assert submitted.returncode == 0, submitted.stderr
        return submitted.stdout.strip()

    def _follow(self, job: str) -> str:
        followed = self.hosts.run("kbexpand", "job", "follow", job)
        assert followed.returncode == 0, followed.stdout + followed.stderr
        return followed.stdout + followed.stderr

    def _wait(self, job: str, condition: Callable[[], object]) -> None:
        def is_met() -> object:
            time.sleep(1)
            status = self.hosts.ask("GET", f"/api/jobs/{job}").json()["status"]
            assert status in ("PENDING", "RUNNING"), f"the job ended first: {self._follow(job)}"
            return condition()

        wait_until(is_met)

    def _running(self, title: str) -> list[int]:
        return [number for number in self.others if descendants(self.hosts.nodes[number], title)]

    def _finish_without(self, number: int, finish: Callable[[], object]) -> int:
        """Cut a host off, and return the seconds until `finish` is done. Only then is the host stopped."""
        began = time.monotonic()
        self.hosts.cut_off(number)
        finish()
        self.others.remove(number)
        kill_tree(self.hosts.nodes[number])
        return round(time.monotonic() - began)

    def ingest(self) -> dict:
        """The export is given four times, so that there are several parts to parse."""
        pages = "".join(_PAGE.format(number, (number + 1) % _PAGES) for number in range(_PAGES))
        self.hosts.disk(0, "export.xml").write_text(f"<mediawiki>{pages}</mediawiki>")
        job = self._submit("ingest", "wikipedia", *["/tmp/export.xml"] * 4, "--out", _CORPUS)
        self._follow(job)
        corpus = Corpus.open(any_path(_CORPUS))
        assert corpus.entities == sum(corpus.entity_columns("links")["links"].to_pylist()) == _PAGES
        tasks = self.hosts.ask("GET", "/api/v0/tasks?limit=1000").json()["data"]["result"]["result"]
        nodes = {task["node_id"] for task in tasks if task["name"] == "attempt"}
        assert len(nodes) > 1, "one host did all the work"
        return {"entities": corpus.entities, "hosts that ran its tasks": len(nodes)}

    def train(self) -> dict:
        """Three workers, one on each host."""
        corpus = f"s3://{BUCKET}/sample"
        model = f"s3://{BUCKET}/model"
        shutil.copytree(ROOT / "kbexpand" / "demo", self.hosts.disk(0, "demo"))
        files = "--entities", "/tmp/demo/entities.jsonl", "--documents", "/tmp/demo/documents.jsonl"
        self._follow(self._submit("ingest", "records", *files, "--out", corpus))
        recipe = {
            "base": "/tmp/base",
            "checkpoint_seconds": _CHECKPOINT_SECONDS,
            "description": {"epochs": 600},
        }
        self.hosts.disk(0, "recipe.yaml").write_text(yaml.safe_dump(recipe))

        def steps(log: bytes) -> list[int]:
            events = map(json.loads, log.splitlines())
            return [event["step"] for event in events if "loss" in event and "description" in event["stage"]]

        output = RunOutput(any_path(f"{model}.training"))
        job = self._submit("train", corpus, "--out", model, "--config", "/tmp/recipe.yaml", "--workers", 3)
        self._wait(job, lambda: max(steps(output.events()), default=0) > 100)
        assert self._running("RayTrainWorker") == self.others
        seconds = self._finish_without(self.others[0], lambda: self._follow(job))
        taken = Counter(steps((MODEL.content(any_path(model)) / "training.jsonl").read_bytes()))
        assert taken[min(taken)] == 1, "the stage began again"
        return {"steps": max(taken), "steps repeated": taken.total() - len(taken), "seconds after": seconds}

    def expand(self) -> dict:
        """Three workers, each of which commits its chunks."""
        kb = any_path(f"s3://{BUCKET}/kb")
        job = self._submit("expand", _CORPUS, "--kb", kb, "--model", "/tmp/base", "--workers", 3)
        self._wait(job, lambda: KB.holds(kb) and Store(kb).look().commit.version > 3)
        seconds = self._finish_without(self._running("MapWorker")[0], lambda: self._follow(job))
        assert "A worker was lost" in self._follow(job)
        store = Store(kb)
        commits = [version for version in versions(store, 100) if version["sources"]]
        assert len(store.last) == sum(commit["added"] for commit in commits) == _PAGES
        assert not list(faults(store))
        twice = sum(commit["changed"] for commit in commits)
        return {"chunks": len(commits), "rows written twice": twice, "seconds after": seconds}

    def serve(self) -> dict:
        """Clients write and link while the host of the registrar, or else of another replica, is cut off."""
        kb = any_path(f"s3://{BUCKET}/served")
        KnowledgeBase.create(str(kb), self.base)
        port = free_port()
        job = self._submit("serve", "--kb", kb, "--host", "0.0.0.0", "--port", port)
        client = client_of(port, host=self.hosts.head)
        self._wait(job, lambda: is_ready(client) and self.hosts.is_deployed())
        placed = self.hosts.running()
        victims = (n for name in ("Registrar", *placed) for n in self.others if address_of(n) in placed[name])
        victim = next(victims)
        ledger = Ledger(kb, seed=0)

        def write_more() -> None:
            before = ledger.counts["acknowledged"]
            self._wait(job, lambda: ledger.counts["acknowledged"] > before + 20)

        def recover() -> None:
            self._wait(
                job, lambda: all(on and address_of(victim) not in on for on in self.hosts.running().values())
            )
            write_more()

        with ledger.writing([client], pause=0.5):
            write_more()
            seconds = self._finish_without(victim, recover)
        ledger.compare()
        assert not list(faults(Store(kb)))
        self.hosts.run("kbexpand", "job", "stop", job)
        self.hosts.ask("DELETE", "/api/serve/applications/")
        lost = [name for name, addresses in placed.items() if address_of(victim) in addresses]
        return {"cut off": lost, "requests": dict(ledger.counts), "seconds after": seconds}

    def scale(self) -> dict:
        """A linker is added under load and taken away after it. Meanwhile both must see each registration."""
        kb = f"s3://{BUCKET}/scaled"
        KnowledgeBase.create(kb, self.base)
        figures = {}

        def while_up() -> None:
            figures["hosts of the linkers"] = sorted(self.hosts.running()["Linker"])
            figures.update(replicas.register_then_link(self.hosts, client, 24))

        with self.hosts.deployed("cluster", kb, **replicas.QUICK, min_replicas=1, max_replicas=2) as client:
            scaled = replicas.scaling(
                self.hosts, "Linker", lambda _: client.post("/link", json=replicas.LONG), 16, while_up
            )
        return scaled | figures


def _main(folder: Path, base: Path, stages: Sequence[str]) -> None:
    build_bridge(folder)
    os.environ["KBEXPAND_CACHE"] = str(folder / "cache")
    with s3_server(free_port(), BRIDGE):
        trial = _Trial(Hosts(str(folder)), base)
        for stage in stages:
            trial.fill_up()
            print(json.dumps({"job": stage, **getattr(trial, stage)()}), flush=True)
            assert not any(map(trial.hosts.attempts_to_leave, [0, *trial.others])), (
                "a host looked beyond the bridge"
            )


if __name__ == "__main__":
    _main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
