"""What the jobs do before Ray is imported. One that is done sooner than Ray starts never imports it."""

import os
import subprocess
import sys

import pytest

EXPAND = """
import sys
from kbexpand.cli.main import main
status = main(["expand", *sys.argv[1:]])
print(status, "ray" in sys.modules)
"""


@pytest.mark.slow
def test_a_file_of_a_thousand_rows_is_imported_without_ray(empty_kb, tmp_path):
    rows = [f"{number},Item {number}" for number in range(1000)]
    (tmp_path / "shop.csv").write_text("\n".join(["id,name", *rows]))
    command = [sys.executable, "-c", EXPAND, tmp_path / "shop.csv", "--kb", tmp_path / "kb"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.stdout.endswith("0 False\n"), ran.stderr
    assert empty_kb.info()["entities"] == 1000


@pytest.mark.parametrize(("variable", "expected"), [("UNRELATED", "True"), ("RAY_RAYLET_PID", "False")])
def test_a_worker_of_a_cluster_is_not_put_on_loopback(variable, expected):
    program = "import os, kbexpand.pipelines; print('GLOO_SOCKET_IFNAME' in os.environ)"
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), variable: "1"}
    ran = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert ran.stdout.strip() == expected, ran.stderr
