"""Numbers, lists and objects as people type them into cells."""

import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

_GROUPED = {",": re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?"), ".": re.compile(r"\d{1,3}(\.\d{3})+(,\d+)?")}
_UNKNOWN = ("-", "n/a", "#n/a", "na", "nan", "null")
_AS_ASCII = {code: code - 0xFEE0 for code in range(ord("！"), ord("～"))} | {ord("−"): ord("-")}
"""Full-width digits and marks, and the minus sign."""
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")
"""What a spreadsheet would run, and the same behind apostrophes, which would be taken for its guard."""
_FIGURES = re.compile(r"[-+\d\s().,/%]*")
_CALL = re.compile(r"\s*[=＝]|.*?([^\W\d][\w.]{0,40}\s{0,9}[(（]|[|!])", re.DOTALL)
FORMULA_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"})


def is_only_figures(cell: str) -> bool:
    """Return whether it is such as `-5` or `+1 555 0100`, which can do no harm in a spreadsheet."""
    return bool(_FIGURES.fullmatch(cell))


def may_run(cell: str) -> bool:
    """Return whether a spreadsheet might call a function or a program for it. `@name` calls nothing."""
    return not cell.startswith("'") and bool(_FORMULA.match(cell) and _CALL.match(cell))


def is_filled(cell: Any) -> bool:
    """Return whether a cell holds anything but spaces."""
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def unless_error(cell: Any) -> Any:
    """Return the cell, or None if it holds a formula's error."""
    return None if isinstance(cell, str) and cell in FORMULA_ERRORS else cell


def guarded(cell: str) -> str:
    """Return a cell with an apostrophe before it, if it needs one to stay text in a spreadsheet."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguarded(cell: Any) -> Any:
    """Return the cell that `guarded` was given. A name such as 't Hooft keeps its apostrophe."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell) else cell


def text(cell: Any) -> str:
    """Return a cell as text. What is no text is written as JSON."""
    return cell.strip() if isinstance(cell, str) else to_json(cell).decode()


def structured(cell: Any) -> Any:
    """Return the list or object that a cell holds as JSON, or else the cell."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return from_json(cell, allow_inf_nan=False)
    return cell


def members(cell: Any, separators: str = "\n|;") -> list[Any]:
    """Return a list, or a text split at the first of `separators` that it has. Names may hold commas."""
    listed = structured(cell)
    if isinstance(listed, list):
        return listed
    whole = text(cell)
    separator = next((separator for separator in separators if separator in whole), separators[0])
    return [member.strip() for member in whole.split(separator) if member.strip()]


def number(cell: Any, small: bool = False) -> Any:
    """Return a number with either decimal mark, or raise ValueError. A `small` one has no thousands."""
    if not isinstance(cell, str):
        return cell
    if cell.strip().lower() in _UNKNOWN:
        return None
    digits = re.sub(r"[\s'’]", "", cell).translate(_AS_ASCII)
    if not small and _AMBIGUOUS.fullmatch(digits):
        whole, part = re.split("[.,]", digits)
        raise ValueError(f"{cell!r} is ambiguous; write {whole}{part} or {whole}.{part}0")
    for mark, grouped in _GROUPED.items():
        if not small and grouped.fullmatch(digits):
            digits = digits.replace(mark, "")
    try:
        value = float(digits.replace(",", "."))
    except ValueError:
        raise ValueError(f"{cell!r} is not a number; correct it") from None
    return int(value) if value.is_integer() else value
