"""`serve` starts beside busy loops, and leaves no process and no folder when it is stopped or interrupted."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from kbexpand import KnowledgeBase
from rig.processes import PROGRAM, descendants, free_port, wait_until
from rig.serving import Service
from trials.ledger import linked

_LOOPS, _STARTS = 16, 5
_LOOP = "import signal; signal.alarm(1200)\nwhile True: pass"
"""It ends by itself, should the trial be killed."""


def run(folder: Path, base: Path) -> Iterator[dict]:
    KnowledgeBase.create(kb := folder / "kb", base).register([{"id": "a", "name": "Alpha"}])
    for awaited in ("gcs_server", "agent/main.py", ":Linker"):
        yield {"Ctrl-C at": awaited, **interrupted(kb, awaited)}
    with ExitStack() as stack:
        loops = [stack.enter_context(subprocess.Popen([sys.executable, "-c", _LOOP])) for _ in range(_LOOPS)]
        for loop in loops:
            stack.callback(loop.kill)
        with ThreadPoolExecutor(_STARTS) as pool:  # All at once, which is harder for each and ends sooner.
            taken = list(pool.map(_seconds_to_start, [kb] * _STARTS))
        assert all(loop.poll() is None for loop in loops), "the loops ended first"
    yield {"busy loops": _LOOPS, "seconds to start": taken}


def _seconds_to_start(kb: Path) -> int:
    began = time.monotonic()
    with Service(kb) as service:
        assert linked(service.client, "Alpha")[0] == "a"
        return round(time.monotonic() - began)


def interrupted(kb: Path, awaited: str) -> dict:
    """Ctrl-C comes as soon as a process with this in its title runs."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        process = subprocess.Popen(
            [*PROGRAM, "serve", "--kb", kb, "--port", str(free_port())],
            env=os.environ | {"TMPDIR": scratch},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell starts its background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_until(lambda: descendants(process, awaited), process)
        began = time.monotonic()
        os.killpg(process.pid, signal.SIGINT)
        process.wait()
        seconds = round(time.monotonic() - began, 1)
        time.sleep(0.5)  # A killed process takes a moment to go.
        left = [other.cmdline() for other in _in_session(process.pid)]
        assert not left, left
        said = process.communicate()[1]
        assert (process.returncode, "Traceback" in said) == (0, False), said
        assert not (folders := list(Path(scratch).glob("ray*"))), folders
    return {"seconds to stop": seconds}


def _in_session(session: int) -> Iterator[psutil.Process]:
    for process in psutil.process_iter():
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE:
                yield process
