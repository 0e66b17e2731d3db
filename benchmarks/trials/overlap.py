"""Two jobs and two services write the same ids at once, as in an upgrade."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from kbexpand import KnowledgeBase
from kbexpand.store.store import Store
from kbexpand.store.verify import faults
from rig.processes import PROGRAM
from rig.serving import Service
from trials.ledger import Ledger, editions, write_corpus


def run(folder: Path, base: Path) -> Iterator[dict]:
    KnowledgeBase.create(kb := folder / "kb", base)
    ledger, contested = Ledger(kb, seed=0), 0
    commands = [
        [*PROGRAM, "expand", write_corpus(folder / f"corpus{edition}", edition), "--kb", kb, "--workers", "1"]
        for edition in (0, 1)
    ]
    with Service(kb) as old, Service(kb) as new, ledger.writing([old.client, new.client], threads=4):
        jobs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
        while any(job.poll() is None for job in jobs):
            for service in (old, new):  # Both services and both jobs write this id.
                service.client.put("/entities/e1", json={"name": f"Mine {contested}"}).raise_for_status()
                contested += 1
            time.sleep(0.2)
        assert [job.returncode for job in jobs] == [0, 0]
    held = ledger.compare()
    assert held["e1"].entity.name == f"Mine {contested - 1}"
    assert all(found in ({"Edition 0"}, {"Edition 1"}) for found in editions(held))
    assert not list(faults(Store(kb)))
    yield {"requests": dict(ledger.counts), "writes of one id": contested, "rows": len(held)}
