"""The records in a file that is one JSON object: in a list inside it, or under their ids."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbexpand.records.errors import InputError
from kbexpand.sources.inputs.columns import ColumnMap, column_key

Records = dict[str, dict[str, Any]]
"""By its place in the file, each record."""


def unwrapped(path: Path, whole: dict[str, Any], columns: ColumnMap, key: str | None) -> Records:
    """Return the records in this object, which may itself be the only one. `key` chooses among its lists."""
    if key is None and _is_record(whole, columns):
        return {str(path): whole}
    found = dict(_collections(whole, columns, ""))
    if key is None:
        fitting = [name for name, records in found.items() if _is_record(_first(records), columns)]
    else:
        fitting = [name for name in found if column_key(name) == column_key(key)]
    if len(fitting) > 1 or (key is not None and not fitting):
        fault = "several of its keys hold records" if fitting else f"no key {key!r} holds records"
        raise InputError(
            f"{path}: {fault}. Give --sheet with one of {', '.join(map(repr, fitting or found))}."
        )
    if not found:
        return {str(path): whole}
    # Where none has the fields that are needed, the longest is read, and its first record says what it lacks.
    chosen = fitting[0] if fitting else max(found, key=lambda name: len(found[name]))
    return {f"{path}, {place}": record for place, record in found[chosen].items()}


def _collections(whole: dict[str, Any], columns: ColumnMap, name: str) -> Iterator[tuple[str, Records]]:
    """Each list of objects, and each object of objects, after the dotted path of its key."""
    if whole and all(isinstance(value, dict) for value in whole.values()):
        records = {f"key {id_!r}": _with_id(record, id_) for id_, record in whole.items()}
        yield name, records
        if _is_record(_first(records), columns):
            return
    for key, value in whole.items():
        inner = f"{name}.{key}" if name else key
        if isinstance(value, dict):
            yield from _collections(value, columns, inner)
        elif isinstance(value, list) and value and all(isinstance(member, dict) for member in value):
            yield inner, {f"item {number} of {inner}": member for number, member in enumerate(value, 1)}


def _with_id(record: dict[str, Any], id_: str) -> dict[str, Any]:
    return record if "id" in map(column_key, record) else {"id": id_} | record


def _first(records: Records) -> dict[str, Any]:
    return next(iter(records.values()))


def _is_record(values: dict[str, Any], columns: ColumnMap) -> bool:
    return not columns.missing(columns.keyed(values))
