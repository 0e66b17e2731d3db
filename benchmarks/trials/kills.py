"""SIGKILL at random moments, while clients write. The ledger is compared with the table after each."""

import random
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kbexpand import KnowledgeBase
from kbexpand.store.store import Store
from kbexpand.store.verify import faults
from rig.processes import PROGRAM, descendants, kill_tree, wait_until
from rig.serving import Service, is_ready
from trials.ledger import Ledger, editions, write_corpus

_OF_SERVICE = {"Registrar": 5, "Linker": 2, "service": 1}
_OF_JOBS = {"expand": 2, "compaction": 10}
"""Of every twenty kills. The two kinds go on side by side."""


def run(folder: Path, base: Path, rounds: int = 200, seed: int = 0) -> Iterator[dict]:
    kb = folder / "kb"
    KnowledgeBase.create(kb, base)
    ledger = Ledger(kb, seed)
    killed = Counter[str]()

    def kill_each(shares: dict[str, int], draw: random.Random) -> None:
        victims = [victim for victim, share in shares.items() for _ in range(max(1, share * rounds // 20))]
        for victim in draw.sample(victims, len(victims)):
            if victim == "expand":
                _kill_expand(write_corpus(folder / "corpus", killed.total()), kb, draw)
            elif victim == "compaction":
                _kill_compaction(kb, draw)
            else:
                _kill_in(service, victim, ledger, draw)
            killed[victim] += 1
            assert all(len(found) == 1 for found in editions(ledger.compare())), "half of a job's chunk"

    with Service(kb) as service, ledger.writing([service.client]), ThreadPoolExecutor(2) as pool:
        lanes = enumerate((_OF_SERVICE, _OF_JOBS))
        for lane in [pool.submit(kill_each, shares, random.Random(seed + n)) for n, shares in lanes]:
            lane.result()
    ledger.compare()
    assert not list(faults(Store(kb)))
    yield {"kills": dict(killed), "requests": dict(ledger.counts), "version": Store(kb).last.version}


def _kill_in(service: Service, victim: str, ledger: Ledger, draw: random.Random) -> None:
    time.sleep(draw.uniform(0, 1))
    if draw.random() < 0.8:  # Most kills fall within a write, which takes some tens of milliseconds.
        ledger.sending.clear()
        ledger.sending.wait()
        time.sleep(draw.uniform(0, 0.08))
    if victim == "service":
        kill_tree(service.process)
        service.__enter__()
    else:
        replica = service.replica(victim)
        replica.kill()
        wait_until(lambda: set(descendants(service.process, f":{victim}")) - {replica}, service.process)
    before = ledger.counts["acknowledged"]
    wait_until(lambda: is_ready(service.client) and ledger.counts["acknowledged"] > before, service.process)


def _kill_expand(corpus: Path, kb: Path, draw: random.Random) -> None:
    """Some time after one of its first two chunks, of four."""
    job = subprocess.Popen([*PROGRAM, "expand", corpus, "--kb", kb, "--workers", "1"], stderr=subprocess.PIPE)
    with job:
        reports = (line for line in job.stderr if re.search(rb" of [\d,]+ entities", line))
        for _ in range(draw.randint(1, 2)):
            assert next(reports, None), "expand failed"
        time.sleep(draw.uniform(0, 0.6))
        kill_tree(job)


def _kill_compaction(kb: Path, draw: random.Random) -> None:
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("compactor.py"), kb], stdout=subprocess.PIPE
    ) as job:
        job.stdout.readline()
        time.sleep(draw.uniform(0, 1.5))
        assert job.poll() is None, "the compaction failed"
        job.kill()
