import shlex

import httpx
import pytest
import yaml
from helpers import ROOT, free_port

from kbexpand.cli.parser import build_parser


@pytest.mark.parametrize("path", sorted((ROOT / "jobs").glob("*.yaml")), ids=lambda path: path.name)
def test_each_job_is_a_valid_command(path):
    program, *arguments = shlex.split(yaml.safe_load(path.read_text())["spec"]["entrypoint"])
    assert program == "kbexpand"
    assert build_parser().parse_args(arguments).run.__name__ == path.stem.replace("-", "_")
