"""Which column of a table gives which field of a record."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from kbexpand.records.errors import InputError


@dataclass(frozen=True)
class Layout:
    """What the user says of their files."""

    columns: Sequence[tuple[str, str]] = ()
    """Pairs of a field and the header of its column. An empty header leaves the field without one."""
    encoding: str = "utf-8"
    sheet: str | None = None
    languages: Sequence[str] = ()
    """Those of an ontology's labels to keep, the one for names first."""


class MissingColumns(InputError):
    """A table has no header with the columns that are needed."""


def column_key(header: object) -> str:
    """Headers compare, and name attributes, in lower case."""
    return "" if header is None else " ".join(str(header).lower().split())


class Columns:
    def __init__(
        self,
        headers: Mapping[str, Sequence[str]],
        required: Sequence[str],
        given: Sequence[tuple[str, str]],
        several: Collection[str] = (),
    ) -> None:
        """`headers` has those that each field answers to by default. `several` may have many columns."""
        self._required, self._several = required, several
        self.given: dict[str, list[str]] = {}
        for name, header in given:
            if (field := name.lower()) not in headers:
                raise InputError(
                    f"--column {name}={header}: {name!r} is not a field. Write FIELD=HEADER, "
                    f"where FIELD is one of {', '.join(headers)}."
                )
            if field in self.given and field not in several:
                raise InputError(f"--column names two columns for {field}. Keep one.")
            self.given.setdefault(field, []).extend(filter(None, [column_key(header)]))
        self._usual = {h: field for field, own in headers.items() if field not in self.given for h in own}
        self.fields_of = lru_cache(1000)(self._fields_of)  # It is asked of every cell.

    def _fields_of(self, key: str) -> list[str]:
        """The fields that the column with this key gives."""
        named = [field for field, keys in self.given.items() if key in keys]
        usual = self._usual.get(re.sub("[ -]", "_", key))
        return [*named, usual] if usual and (not named or usual in self._required) else named

    def is_required(self, key: str) -> bool:
        return any(field in self._required for field in self.fields_of(key))

    def suffices(self, key: str) -> bool:
        """Whether a row that has only this column's cell is a record."""
        return set(self._required) <= set(self.fields_of(key))

    def missing(self, keys: Collection[str]) -> list[str]:
        """The required fields, and those named by the user, that these columns do not give."""
        found = {field for key in keys for field in self.fields_of(key)}
        return list(dict.fromkeys([*self.mistyped(keys), *(f for f in self._required if f not in found)]))

    def mistyped(self, keys: Collection[str]) -> list[str]:
        return [field for field, wanted in self.given.items() if not set(wanted) <= set(keys)]

    def complaint(self, place: object, keys: Collection[str]) -> MissingColumns:
        fields = self.missing(keys)
        wanted = (next((key for key in self.given.get(f, ()) if key not in keys), f) for f in fields)
        seen = ", ".join(repr(key[:40]) for key in [key for key in keys if key][:30]) or "none"
        return MissingColumns(
            f"{place}: no column is headed {' or '.join(map(repr, wanted))}. The headers seem to be: {seen}. "
            f"Add a header row, or give {' '.join(f'--column {field}=HEADER' for field in fields)}."
            + " The column of names can be that of ids too."
            * ("id" in fields)
        )

    def split(self, row: Mapping[str, Any], place: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """A row's cells by field, in a list where it may have several; and those of its other columns."""
        cells, others = defaultdict(list), {}
        for key, cell in row.items():
            for field in (fields := self.fields_of(key)):
                cells[field].append(cell)
            if not fields:
                others[key] = cell
        for field in (field for field in cells if len(cells[field]) > 1 and field not in self._several):
            raise InputError(f"{place}: two columns give {field}. Choose one with --column {field}=HEADER.")
        return {f: own if f in self._several else own[0] for f, own in cells.items()}, others
