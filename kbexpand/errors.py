"""The error that users can fix, and the wording of validation failures."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Bad input. The message names the place and the fix; nothing stored has changed."""


_ADVICE = {
    "missing": "is missing; add it",
    "extra_forbidden": "is not a known field; check its spelling and letter case, or remove it",
}


def explain(error: "ValidationError") -> str:
    """The first few faults of a record, each with its field, as in `mentions[2].end: ...`."""
    faults = []
    for fault in error.errors()[:3]:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        message = _ADVICE.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        faults.append(f"{field.lstrip('.')}: {message}" if field else message)
    return "; ".join(faults)
