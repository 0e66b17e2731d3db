"""Evaluation's figures as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from kbexpand.cli.printing import show, show_table


def show_evaluation(figures: Mapping[str, Any]) -> None:
    show({name: figures[name] for name in ("documents", "mentions", "linked", "correct")})
    measures = [[name, figures[name], _range(interval)] for name, interval in figures["intervals"].items()]
    show_table(["measure", "value", "95% interval"], measures)
    splits = [
        [name, split["mentions"], split["accuracy"], _range(split["interval"]), split["baseline"]]
        for name, split in figures["splits"].items()
    ]
    show_table(["answers in the KB", "mentions", "accuracy", "95% interval", "baseline"], splits)
    tenths = [[tenth["score"], tenth["links"], tenth["accuracy"]] for tenth in figures["calibration"]]
    show_table(["mean score", "links", "accuracy"], tenths)


def show_comparisons(table: Mapping[str, Mapping[str, Any]]) -> None:
    scorings = next(reversed(list(table.values())))
    columns = [(scoring, split) for scoring in scorings for split in ("all", "unseen")]
    counts = [scorings[scoring][split] for scoring, split in columns]
    rows = [["mentions", *(c["mentions"] for c in counts)], ["prior alone", *(c["baseline"] for c in counts)]]
    rows += [
        [name, *(row[scoring][split]["accuracy"] for scoring, split in columns)]
        for name, row in table.items()
    ]
    show_table(["accuracy", *map(": ".join, columns)], rows)


def _range(interval: Sequence[float] | None) -> str | None:
    return f"{interval[0]:.4f} to {interval[1]:.4f}" if interval else None
