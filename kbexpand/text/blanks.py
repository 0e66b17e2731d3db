"""What people and programs write in a cell that has no value."""

_IN_ANY_CASE = frozenset({"", "n/a", "#n/a", "n.a.", "(blank)", "<na>"})
_AS_WRITTEN = frozenset({"NA", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N"})
"""In another letter case, these are names: Na, Nan, Null."""


def is_blank(cell: object) -> bool:
    """Return whether a cell is empty, or only says so, as `N/A` and `-` do."""
    if not isinstance(cell, str):
        return cell is None or cell == []
    text = cell.strip()
    return text in _AS_WRITTEN or text.lower() in _IN_ANY_CASE or not text.strip("-–—?_.")
