"""The Ray node that a command starts for itself."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rig.processes import PROGRAM, descendants, free_port, wait_until

SLOW_AGENT = """
import contextlib, os, socket, sys, time
if any(word.endswith("agent/main.py") for word in sys.orig_argv):
    (flag,) = (word for word in sys.orig_argv if word.startswith("--runtime-env-agent-port="))
    rival = socket.socket()  # It takes the agent's port, if that is free meanwhile.
    with contextlib.suppress(OSError):
        rival.bind(("127.0.0.1", int(flag.partition("=")[2])))
    time.sleep(float(os.environ["DELAY"]))
"""
TWO_NODES = """
import os
from pathlib import Path
from kbexpand.pipelines.cluster import connected
from kbexpand.records.errors import ClusterError
import ray
from ray.util.state import get_task

class Dying:
    def die(self):
        os._exit(1)

os.environ["DELAY"] = "17"  # Ray by itself gives its agent up after 15 seconds.
with connected():
    task = ray.remote(lambda: os.nice(0)).options(runtime_env={"env_vars": {"NEEDS": "the agent"}})
    print(ray.get(task.remote()) == os.nice(0))
    try:
        get_task("0", ray.get_runtime_context().gcs_address)  # As Ray Data does about a slow task.
    except Exception as error:
        print(type(error).__name__)
print(list(Path(os.environ["TMPDIR"]).glob("ray*")))
os.environ["DELAY"] = "0"
try:
    with connected():
        ray.get(ray.remote(Dying).remote().die.remote())
except ClusterError as error:
    print(error)
"""


@pytest.mark.slow
def test_it_counts_only_the_cores_that_the_process_may_use():
    script = (
        "import os, ray\n"
        "from kbexpand.pipelines.cluster import connected\n"
        "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})\n"
        "with connected():\n"
        "    print(ray.cluster_resources()['CPU'])\n"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1.0\n"


@pytest.mark.slow  # It has to outwait Ray's 15 seconds.
def test_it_waits_for_a_slow_agent_and_keeps_its_folder_only_after_a_failure(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SLOW_AGENT)
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        path = os.pathsep.join([str(tmp_path), *sys.path])
        environment = os.environ | {"TMPDIR": scratch, "PYTHONPATH": path}
        ran = subprocess.run(
            [sys.executable, "-c", TWO_NODES], env=environment, capture_output=True, text=True
        )
        assert ran.stdout.startswith("True\nServerUnavailable\n[]\n"), ran.stderr
        message = ran.stdout.splitlines()[-1]
        assert message.startswith("Ray lost one of its processes")
        assert Path(message.split()[-1].removesuffix("."), "raylet.out").is_file()


def in_session(session):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process.cmdline())
    return found


@pytest.mark.parametrize("awaited", ["agent/main.py", pytest.param(":Linker", marks=pytest.mark.slow)])
def test_ctrl_c_during_its_start_leaves_no_process_and_no_folder(empty_kb, tmp_path, awaited):
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        process = subprocess.Popen(
            [*PROGRAM, "serve", "--kb", tmp_path / "kb", "--port", str(free_port())],
            env=os.environ | {"TMPDIR": scratch},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell starts its background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_until(lambda: descendants(process, awaited), process)
        os.killpg(process.pid, signal.SIGINT)
        process.wait()
        time.sleep(0.5)  # A killed process takes a moment to go.
        assert in_session(process.pid) == []
        said = process.communicate()[1]
        assert (process.returncode, "Traceback" in said) == (0, False), said
        assert list(Path(scratch).glob("ray*")) == []
