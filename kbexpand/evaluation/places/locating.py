"""How well places are ranked and located. A labelled cluster counts once, as in the paper."""

from collections.abc import Sequence
from statistics import fmean, median

from kbexpand.evaluation.outcomes import Outcome

RANKS = (1, 5, 10, 100)
_NEAR = 161
"""Kilometres: the hundred miles that geoparsing counts as near enough."""


def locating_figures(outcomes: Sequence[Outcome]) -> dict[str, dict[str, float | None]]:
    """For the places that the knowledge base has, and for all, where null is right for the others."""
    units = {(o.document, o.cluster or (n,)): o for n, o in enumerate(outcomes) if o.labelled}.values()
    return {"in the KB": _figures([o for o in units if o.in_kb]), "all": _figures(list(units))}


def _figures(outcomes: list[Outcome]) -> dict[str, float | None]:
    def mean(values: list[bool]) -> float | None:
        return fmean(values) if values else None

    errors = [outcome.kilometres for outcome in outcomes if outcome.kilometres is not None]
    located = [error for error in errors if error < float("inf")]
    return {
        "places": len(outcomes),
        "accuracy": mean([o.correct if o.in_kb else o.link is None for o in outcomes]),
        **{f"recall@{k}": mean([o.answer in o.candidates[:k] for o in outcomes]) for k in RANKS},
        "median_error_km": median(located) if located else None,
        f"within_{_NEAR}_km": mean([error <= _NEAR for error in errors]),
    }
