"""A trace of the registrar's system calls, to show what is on the disk before a write is acknowledged."""

import re
import subprocess
import time
from pathlib import Path

import httpx
import psutil

_DELAY = 0.1
"""Each sync is held back this long, so that one which nothing waits for ends after the acknowledgement."""
_CALL = re.compile(r"([\d.]+) (\w+)\((.*)\) += 0.* <([\d.]+)>")


def trace(client: httpx.Client, registrar: psutil.Process, kb: Path, scratch: Path) -> list[str]:
    """The calls of a write that replaces a row. Each file and its name must be synced, the manifest last."""
    pair = [{"id": f"synced{n}", "name": f"Synced {n}"} for n in (1, 2)]
    client.post("/entities", json={"entities": pair}).raise_for_status()
    before, table = set(kb.rglob("*")), (kb / "entities.lance").resolve()
    command = ["strace", "-ff", "-ttt", "-T", "-y", "-o", scratch / "trace", "-p", str(registrar.pid)]
    command += ["-e", "trace=fsync,fdatasync,/^rename,/^link", "-e", f"inject=fsync:delay_enter={_DELAY}s"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
        assert b"attached" in (said := tracer.stderr.readline()), said
        client.put("/entities/synced1", json={"name": "Synced again"}).raise_for_status()
        acknowledged = time.time()
        tracer.terminate()
        tracer.communicate()
    lines = (line for path in scratch.glob("trace.*") for line in path.read_text().splitlines())
    calls = sorted(
        (float(call[1]) + float(call[4]), call[2], re.findall(f'{re.escape(str(table))}[^>"]*', call[3]))
        for call in filter(None, map(_CALL.match, lines))
        if str(table) in call[3]
    )
    calls = [(name, paths) for ended, name, paths in calls if ended < acknowledged]
    new = [path.resolve() for path in set(kb.rglob("*")) - before if path.is_file()]
    needed = [path for path in new if path.parent.name in ("data", "_deletions", "_versions")]
    assert {path.parent.name for path in needed} == {"data", "_deletions", "_versions"}
    (manifest,) = (path for path in needed if path.suffix == ".manifest")
    for path in needed:
        named = _naming(calls, path)
        assert ("fsync", calls[named][1][:1]) in calls[:named], f"{path} was named before it was synced"
        until = len(calls) if path.parent == manifest.parent else _naming(calls, manifest)
        assert ("fsync", [str(path.parent)]) in calls[named:until], (
            f"the name of {path} was not synced in time"
        )
    if kb / "entities.lance" / "_deletions" not in before:
        assert ("fsync", [str(table)]) in calls[: _naming(calls, manifest)], "a new folder was not synced"
    return [f"{name} {Path(paths[-1]).relative_to(table)}" for name, paths in calls]


def _naming(calls: list[tuple[str, list[str]]], path: Path) -> int:
    return next(n for n, (name, paths) in enumerate(calls) if "sync" not in name and paths[-1] == str(path))
