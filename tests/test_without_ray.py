"""A job that is done sooner than Ray starts does not even import it."""

import subprocess
import sys

EXPAND = """
import sys
from kbexpand.cli.main import main
status = main(["expand", *sys.argv[1:]])
print(status, "ray" in sys.modules)
"""


def test_a_file_of_a_thousand_rows_is_imported_without_ray(empty_kb, tmp_path):
    rows = [f"{number},Item {number}" for number in range(1000)]
    (tmp_path / "shop.csv").write_text("\n".join(["id,name", *rows]))
    command = [sys.executable, "-c", EXPAND, tmp_path / "shop.csv", "--kb", tmp_path / "kb"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.stdout.endswith("0 False\n"), ran.stderr
    assert empty_kb.info()["entities"] == 1000
