"""Starting, awaiting and killing our own child processes."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

PROGRAM = [sys.executable, "-m", "kbexpand"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def reserved_port() -> socket.socket:
    """Return a socket whose port no connection is given while it is open. A server may still listen there."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition: Callable[[], object], process: subprocess.Popen | None = None) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        assert process is None or process.poll() is None, "the process ended first"
        assert time.monotonic() < deadline, "it did not happen in ten minutes"
        time.sleep(0.1)


class Usage(NamedTuple):
    """What a process and all its descendants took."""

    processor_seconds: float
    peak_gb: float
    """Of the proportional set size, in which shared pages count once."""


def watch(process: subprocess.Popen, until: Callable[[], object] = lambda: False) -> Usage:
    """Sample a process's use every few seconds, until it ends or the condition holds."""
    seconds = {}
    peak = 0
    while process.poll() is None and not until():
        memory = 0
        for member in (psutil.Process(process.pid), *descendants(process, "")):
            with suppress(psutil.NoSuchProcess):
                memory += member.memory_full_info().pss
                seconds[member] = sum(member.cpu_times()[:2])
        peak = max(peak, memory)
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
    return Usage(sum(seconds.values()), peak / 1e9)


def descendants(process: subprocess.Popen, title: str) -> list[psutil.Process]:
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] * (title in " ".join(child.cmdline()))
    return found


def kill_tree(process: subprocess.Popen) -> None:
    """As a power cut would, but for the page cache. All are frozen first, so that none sees another die."""
    frozen: set[psutil.Process] = set()
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        while running := {root, *root.children(recursive=True)} - frozen:
            for member in running:
                with suppress(psutil.NoSuchProcess):
                    member.suspend()
            frozen |= running
    for member in frozen:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
