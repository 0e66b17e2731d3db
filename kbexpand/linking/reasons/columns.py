"""The cells of a table's row that agree with one candidate, or differ from it."""

from kbexpand.linking.columns.kinds import members
from kbexpand.linking.columns.records import row_values
from kbexpand.linking.reasons.contest import Claim, Contest, quoted
from kbexpand.records.core import Agreement

_NAMED = 2


def column_claims(contest: Contest, better: int | None, worse: int | None) -> list[Claim]:
    """Return the columns that favour the better answer most. Either answer may be "none", but not both."""
    comparison = contest.candidates.columns
    assert comparison is not None
    cells = row_values(contest.decision.slot.mention.cells or {})
    of_better = {} if better is None else {each.column: each for each in comparison.agreements(better)}
    of_worse = {} if worse is None else {each.column: each for each in comparison.agreements(worse)}
    leads = {
        column: _weight(of_better.get(column)) - _weight(of_worse.get(column))
        for column in of_better | of_worse
    }
    claims = []
    for column in sorted((column for column in leads if leads[column] > 0), key=lambda name: -leads[name]):
        cell = _as_text(cells.get(column))
        if worse is not None and of_worse[column].weight < 0:
            claims.append(Claim(worse, "against", f"{_value(of_worse[column])}, not {cell}"))
        elif better is not None and of_better[column].weight > 0:
            likeness = "as in the row" if of_better[column].similarity == 1 else f"which is near {cell}"
            claims.append(Claim(better, "for", f"{_value(of_better[column])}, {likeness}"))
    return claims[:_NAMED]


def _weight(agreement: Agreement | None) -> float:
    return agreement.weight if agreement else 0


def _value(agreement: Agreement) -> str:
    return f"its {agreement.attribute} is {_as_text(agreement.value)}"


def _as_text(value: object) -> str:
    return quoted(", ".join(members(value)))
