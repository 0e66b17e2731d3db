"""An evaluation as one web page, which needs no other file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_WORST = 50
_TITLE = re.compile(r"<!doctype html>.*<title>[^<]* · kbexpand</title>".encode(), re.DOTALL)


def is_report(path: Path) -> bool:
    """Whether a file is a page that `report` made."""
    with path.open("rb") as file:
        return bool(_TITLE.match(file.read(2**20)))


def report(title: str, figures: Mapping[str, Any], errors: Sequence[Mapping[str, Any]]) -> str:
    """The worst errors are the wrong links with the highest scores."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Not for every command's start.

    loader = PackageLoader("kbexpand.evaluation", "")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.1f}%"
    return pages.get_template("report.html").render(
        title=title,
        figures=figures,
        worst=sorted(errors, key=lambda error: -error["score"])[:_WORST],
        causes=Counter(error["cause"] for error in errors).most_common(),
    )
