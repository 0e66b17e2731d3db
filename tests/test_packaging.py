"""The wheel, installed outside the checkout. Its dependencies are those of this environment."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def files(package):
    found = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in found}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("wheel")
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "kbexpand", source / "kbexpand", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    alone = ["--no-deps", "--no-index"]
    subprocess.run([*PIP, "wheel", *alone, "--no-build-isolation", "-w", tmp_path, source], check=True)
    subprocess.run([*PIP, "install", *alone, "--target", site, *tmp_path.glob("*.whl")], check=True)
    return site


def test_the_wheel_has_every_file(site):
    assert files(site / "kbexpand") == files(ROOT / "kbexpand")
    assert list(site.glob("*.dist-info/licenses/LICENSE"))


@pytest.mark.slow
def test_its_demo_links_a_new_entity(site, tmp_path):
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    where = subprocess.check_output(
        [sys.executable, "-c", "import kbexpand; print(kbexpand.__file__)"], **there
    )
    assert where.startswith(str(site))
    result = subprocess.run([site / "bin" / "kbexpand", "demo"], capture_output=True, **there)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "raylet" not in result.stdout
    assert "Warning" not in result.stderr
    before, after = result.stdout.split("PUT ")
    assert "-> no link" in before
    assert "-> Project Mercury" not in before
    assert (after.count("-> Project Mercury"), after.count("-> Mercury (planet)")) == (2, 1)
