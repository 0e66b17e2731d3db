"""The Ray node that a command starts for itself."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from trials import starts

SLOW_AGENT = """
import os, sys, time
if any(word.endswith("agent/main.py") for word in sys.orig_argv):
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


def test_ctrl_c_during_its_start_leaves_no_process_and_no_folder(empty_kb, tmp_path):
    for awaited in ("agent/main.py", ":Linker"):
        assert starts.interrupted(tmp_path / "kb", awaited)
