"""An evaluation as one web page, which needs no other file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_WORST = 50


def report(title: str, figures: Mapping[str, Any], errors: Sequence[Mapping[str, Any]]) -> str:
    """The worst errors are the wrong links with the highest scores."""
    loader = PackageLoader("kbexpand.evaluation", "")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.1f}%"
    return pages.get_template("report.html").render(
        title=title,
        figures=figures,
        worst=sorted(errors, key=lambda error: -error["score"])[:_WORST],
        causes=Counter(error["cause"] for error in errors).most_common(),
    )
