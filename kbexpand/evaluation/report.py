"""An evaluation as one web page, which needs no other file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_WORST = 50
_TITLE = re.compile(r"<!doctype html>.*<title>[^<]* · kbexpand</title>".encode(), re.DOTALL)


def is_report(path: Path) -> bool:
    """Return whether a file is a page that `report_page` made."""
    with path.open("rb") as file:
        return bool(_TITLE.match(file.read(2**20)))


def report_page(title: str, figures: Mapping[str, Any], errors: Sequence[Mapping[str, Any]]) -> str:
    """Return the page. The worst errors are the wrong links with the highest scores."""
    loader = PackageLoader("kbexpand.evaluation", "")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.1f}%"
    return pages.get_template("report.html").render(
        title=title,
        figures=figures,
        worst=sorted(errors, key=lambda error: -error["score"])[:_WORST],
        causes=Counter(error["cause"] for error in errors).most_common(),
    )
