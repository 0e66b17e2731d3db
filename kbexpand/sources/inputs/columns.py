"""Which column of a table gives which field of a record."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from kbexpand.records.errors import InputError

OTHER_LAYOUTS = (
    "If it has no header row, give --headers, and if another mark separates its cells, --separator."
)
_TEXTS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("id", "name", "text", "mention"), (dict, list)),
    **dict.fromkeys(("description", "aliases"), (dict,)),
}
"""By field, what its cell must not hold, since the JSON would be taken for a text."""


@dataclass(frozen=True)
class Layout:
    """What the user says of their files."""

    columns: Sequence[tuple[str, str]] = ()
    """Pairs of a field and the header of its column. An empty header leaves the field without one."""
    encoding: str = "utf-8"
    sheet: str | None = None
    languages: Sequence[str] = ()
    """Those of an ontology's labels to keep, the one for names first."""
    separator: str | None = None
    """Between the cells of a text, if it is none of the usual ones."""
    headers: Sequence[str] = ()
    """Those of a table that has no row of them."""
    list_separator: str | None = None
    """Between the aliases in one cell, in place of the usual ones."""
    join_synonyms: bool = False
    """Whether rows that share an id are one entity, whose further names are aliases."""
    skip: Sequence[str] = ()
    """The beginnings of rows that are no entities, such as totals."""
    is_loose: bool = False
    """Whether entities without ids are numbered, and those without a name left out."""


class MissingColumns(InputError):
    """A table has no header with the columns that are needed."""


def column_key(header: object) -> str:
    """Return a header as it is compared, and as it names an attribute."""
    return "" if header is None else " ".join(str(header).lower().split())


def distinct_keys(headers: Sequence[Any], key: Callable[[Any], str] = column_key) -> list[str]:
    """Return the key of each header. One that is repeated gets its number, as in `note` and `note 2`."""
    keys = list(map(key, headers))
    taken = set(keys)
    seen = Counter[str]()
    for index, name in enumerate(keys):
        seen[name] += 1
        if name and seen[name] > 1:
            while f"{name} {seen[name]}" in taken:
                seen[name] += 1
            keys[index] = f"{name} {seen[name]}"
    return keys


def _nested(value: Any, path: Sequence[str]) -> Any:
    """The value under these keys and positions, or None."""
    for step in path:
        if isinstance(value, list):
            value = value[int(step)] if step.isdecimal() and int(step) < len(value) else None
        else:
            members = value.items() if isinstance(value, dict) else ()
            value = next((member for key, member in members if column_key(key) == step), None)
    return value


def _first_path(value: Any) -> str:
    """The dotted path to the first value inside a list or an object."""
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    return next((f".{column_key(key)}{_first_path(member)}" for key, member in members), "")


class ColumnMap:
    """Which columns give which fields, by their usual headers or as the user has said."""

    def __init__(
        self,
        headers: Mapping[str, Sequence[str]],
        required: Sequence[str],
        given: Sequence[tuple[str, str]],
        several: Collection[str] = (),
    ) -> None:
        """`headers` has those that each field answers to by default. `several` may have many columns."""
        self._required = required
        self._several = several
        self.given: dict[str, list[str]] = {}
        for name, header in given:
            field = name.lower()
            if field not in headers:
                raise InputError(
                    f"--column {name}={header}: {name!r} is not a field. Write FIELD=HEADER, "
                    f"where FIELD is one of {', '.join(headers)}."
                )
            if field in self.given and field not in several:
                raise InputError(f"--column names two columns for {field}. Keep one.")
            self.given.setdefault(field, []).extend(filter(None, [column_key(header)]))
        self._usual = {h: field for field in headers if field not in self.given for h in headers[field]}
        self.fields_of = lru_cache(1000)(self._fields_of)  # It is asked of every cell.

    def _fields_of(self, key: str) -> list[str]:
        """The fields that the column with this key gives."""
        named = [field for field, keys in self.given.items() if key in keys]
        usual = self._usual.get(re.sub("[ -]", "_", key))
        return [*named, usual] if usual and (not named or usual in self._required) else named

    def paths_under(self, keys: Collection[str]) -> list[str]:
        """Return the headers given by the user that lead into one of these columns, as `name.common` does."""
        wanted = (key for of_field in self.given.values() for key in of_field)
        return [key for key in wanted if key not in keys and key.partition(".")[0] in keys]

    def keyed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return a record's values by key, and with them the nested ones that the user has named."""
        row = {column_key(key): value for key, value in values.items()}
        nested = {path: _nested(row, path.split(".")) for path in self.paths_under(row)}
        return row | {path: value for path, value in nested.items() if value is not None}

    def is_required(self, key: str) -> bool:
        """Return whether a column gives a field that every record needs."""
        return any(field in self._required for field in self.fields_of(key))

    def suffices(self, key: str) -> bool:
        """Return whether a row that has only this column's cell is a record."""
        return set(self._required) <= set(self.fields_of(key))

    def missing(self, keys: Collection[str]) -> list[str]:
        """Return the required fields, and those named by the user, that these columns do not give."""
        found = {field for key in keys for field in self.fields_of(key)}
        return list(dict.fromkeys([*self.mistyped(keys), *(f for f in self._required if f not in found)]))

    def mistyped(self, keys: Collection[str]) -> list[str]:
        """Return the fields for which the user has named a column that is not among these."""
        return [field for field, wanted in self.given.items() if not set(wanted) <= set(keys)]

    def complaint(self, place: object, keys: Collection[str]) -> MissingColumns:
        """Return the error for a header that lacks some columns."""
        fields = self.missing(keys)
        wanted = (next((key for key in self.given.get(f, ()) if key not in keys), f) for f in fields)
        flags = " ".join(f"--column {field}=HEADER" for field in fields)
        of_ids = " The column of names can be that of ids too." if "id" in fields else ""
        return MissingColumns(f"{_not_headed(place, wanted, keys)} Give {flags}.{of_ids} {OTHER_LAYOUTS}")

    def split(self, row: Mapping[str, Any], place: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return a row's cells by field, in a list where it may have several, and its other cells."""
        cells = defaultdict(list)
        others = {}
        for key, cell in row.items():
            fields = self.fields_of(key)
            for field in fields:
                if isinstance(cell, _TEXTS.get(field, ())):
                    fault = (
                        f"holds {'a list' if isinstance(cell, list) else 'an object'}, where a text is needed"
                    )
                    flag = shlex.quote(f"{field}={key}{_first_path(cell)}")
                    raise InputError(f"{place}: {key}: {fault}. Name a part of it, as in --column {flag}")
                cells[field].append(cell)
            if not fields:
                others[key] = cell
        for field, found in cells.items():
            if len(found) > 1 and field not in self._several:
                raise InputError(
                    f"{place}: two columns give {field}. Choose one with --column {field}=HEADER."
                )
        return {f: found if f in self._several else found[0] for f, found in cells.items()}, others


class AnyColumns(ColumnMap):
    """Those of a table that is read as it is. Its header has the needed ones, and `least` or more in all."""

    def __init__(self, needs: Sequence[str], least: int = 1) -> None:
        super().__init__(
            {column_key(header): [] for header in needs}, [], [(column_key(h), h) for h in needs]
        )
        self._least = least

    def missing(self, keys: Collection[str]) -> list[str]:
        """Return what is needed and lacking, which is a `header` if there are too few columns."""
        is_too_narrow = sum(map(bool, keys)) < self._least
        return super().missing(keys) or (["header"] if is_too_narrow else [])

    def suffices(self, key: str) -> bool:
        """Return whether a column is one of those that are needed."""
        return key in self.given

    def complaint(self, place: object, keys: Collection[str]) -> MissingColumns:
        """Return the error for a header that lacks some columns."""
        if not self.given:
            return MissingColumns(f"{place}: it has no header. Add a row of them.")
        return MissingColumns(_not_headed(place, self.mistyped(keys), keys))


def _not_headed(place: object, wanted: Iterable[str], keys: Collection[str]) -> str:
    seen = ", ".join(repr(key[:40]) for key in [key for key in keys if key][:30]) or "none"
    return f"{place}: no column is headed {' or '.join(map(repr, wanted))}. The headers seem to be: {seen}."
