"""Taking one write out of one row, field by field, so that later writes to other fields stay."""

from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from kbexpand.records.core import Entity
from kbexpand.records.layers import Edits, Layers
from kbexpand.store.rows import ONLINE, Row

_BY_KEY = {"fields", "attributes", "counts"}
"""Each key of these is a field. Their values are not taken apart."""
_UNSET = object()


class Overwritten(Exception):
    """A later write stands in the way. The message says what it did to the id, as in 'was deleted'."""


def reverted(now: Row, after: Row, before: Row) -> Row:
    """Return the row `now` without the write that turned `before` into `after`, or raise Overwritten.

    An absent row is one of no source that holds nothing. The sentences that an entity was taught are left as
    they come, since they follow the labels' own rows.
    """
    if content(after) == content(before) or content(now) == content(before):
        return now
    if content(now) == content(after):
        return before
    only_layers_go = _base(before) in (_base(after), _base(now))
    if _role(now) != _role(after) and not (only_layers_go and _holds_layers(now, after)):
        raise Overwritten(_fate(now, after))
    if _identity(after) != _identity(before):
        # Its source or its role goes back, which would take a later record along.
        if _base(now) not in (_base(after), _base(before)):
            raise Overwritten("was written again")
        row = before
    elif _base(after) == _base(before):
        row = now
    elif _identity(now) != _identity(after):
        raise Overwritten("was written again")
    else:
        records = [_fields(each.layered.imported) for each in (now, after, before)]
        row = now.with_layers(imported=Entity.model_validate(_record(*records)))
    edits = Edits.model_validate(_record(*(dict(each.layered.edits) for each in (now, after, before))))
    merged = _items(now.layered.merged, after.layered.merged, before.layered.merged)
    if row.redirect or row.label:
        if Layers(edits=edits, merged=merged).is_edited:
            raise Overwritten("was edited")
        return row
    return replace(row.with_layers(edits=edits, merged=merged), damaged=row.damaged)


def content(row: Row) -> bytes:
    """Return all that an undo looks at in a row, in a form in which 1 and True differ."""
    return _base(row) + to_json([row.layered.edits, row.layered.merged])


def _base(row: Row) -> bytes:
    return _identity(row) + to_json(row.layered.imported)


def _identity(row: Row) -> bytes:
    role = _role(row)
    label = row.label and row.label.model_dump(exclude={"namesakes", "opinion"})
    return to_json([role, role == "entity" and row.source, row.redirect, label])


def _role(row: Row) -> str:
    if row.entity:
        return "entity"
    if row.redirect:
        return "redirect"
    if row.label:
        return "label"
    return "deleted" if row.source == ONLINE else "absent"


def _holds_layers(*rows: Row) -> bool:
    """Tell whether the rows are of one entity, which its file may have dropped for a while."""
    return all(_role(row) in ("entity", "absent") for row in rows)


def _fate(now: Row, after: Row) -> str:
    if now.redirect:
        return f"was merged into {now.redirect.redirect!r}"
    if now.entity or now.label:
        return "was written again"
    return "was forgotten" if after.label else "was removed"


def _fields(entity: Entity | None) -> dict[str, Any]:
    assert entity is not None
    return dict(entity)


def _record(now: dict[str, Any], after: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name in now:
        sides = now[name], after[name], before[name]
        if name in _BY_KEY:
            keys = {**now[name], **before[name]}
            values = {key: _value(key, *(side.get(key, _UNSET) for side in sides)) for key in keys}
            record[name] = {key: value for key, value in values.items() if value is not _UNSET}
        elif isinstance(now[name], list):
            record[name] = _items(*sides)
        else:
            record[name] = _value(name, *sides)
    return record


def _value(name: str, now: Any, after: Any, before: Any) -> Any:
    now_text, after_text, before_text = (b"" if v is _UNSET else to_json(v) for v in (now, after, before))
    if before_text in (after_text, now_text):
        return now
    if now_text != after_text:
        raise Overwritten(f"had its {name!r} changed again")
    return before


def _items(now: list[Any], after: list[Any], before: list[Any]) -> list[Any]:
    """Take out the items that the write added, and put back those that it removed."""
    if to_json(now) == to_json(after):
        return before
    after_texts = set(map(to_json, after))
    added = after_texts - set(map(to_json, before))
    items = [item for item in now if to_json(item) not in added]
    present = after_texts | set(map(to_json, items))
    for place, item in enumerate(before):
        if to_json(item) not in present:
            items.insert(place, item)
    return items
