"""Run a command, then print its wall time, processor time and peak memory as JSON on stderr.

    python benchmarks/measure.py kbexpand expand corpus --kb kb

Memory is the proportional set size summed over the command and all its descendants, Ray's
included, so that shared pages count once. It is sampled every two seconds.
"""

import contextlib
import json
import signal
import subprocess
import sys
import time

import psutil


def main() -> int:
    started = time.monotonic()
    command = subprocess.Popen(sys.argv[1:])
    signal.signal(signal.SIGTERM, lambda *_: command.terminate())
    root = psutil.Process(command.pid)
    peak = 0
    busy = {}
    while command.poll() is None:
        memory = 0
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (root, *root.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    memory += process.memory_full_info().pss
                    busy[process.pid] = sum(process.cpu_times()[:2])
        peak = max(peak, memory)
        with contextlib.suppress(subprocess.TimeoutExpired):
            command.wait(2)
    figures = {
        "seconds": round(time.monotonic() - started),
        "processor_seconds": round(sum(busy.values())),
        "peak_gb": round(peak / 1e9, 2),
    }
    print(json.dumps(figures), file=sys.stderr)
    return command.returncode


if __name__ == "__main__":
    sys.exit(main())
