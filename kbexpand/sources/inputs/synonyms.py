"""Joining the rows of a table that has one for each name of an entity."""

from collections.abc import Iterable
from typing import Any

from kbexpand.records.core import Entity
from kbexpand.records.errors import InputError


def with_synonyms_joined(entities: Iterable[tuple[str, Entity]]) -> Iterable[tuple[str, Entity]]:
    """Return one entity for each id. Its first row gives its name, and the others fill what that lacks."""
    joined: dict[str, tuple[str, Entity]] = {}
    for place, entity in entities:
        first_place, first = joined.setdefault(entity.id, (place, entity))
        names = dict.fromkeys([first.name, *first.aliases, entity.name, *entity.aliases])
        first.aliases = list(names)[1:]
        for field in ("same_as", "members", "sentences"):
            listed = getattr(first, field)
            listed += [member for member in getattr(entity, field) if member not in listed]
        for field in ("description", "location", "popularity", "counts"):
            held = getattr(first, field)
            more = getattr(entity, field)
            if held and more and held != more:
                fault = f"the id {entity.id!r} has another {field} at {first_place}"
                raise InputError(f"{place}: {fault}. Only its names and attributes may differ.")
            setattr(first, field, held or more)
        for key, value in entity.attributes.items():
            first.attributes[key] = _both(first.attributes.get(key, value), value)
    return joined.values()


def _both(held: Any, more: Any) -> Any:
    """An attribute that differs between an entity's rows lists its values."""
    if held == more:
        return held
    values = held if isinstance(held, list) else [held]
    return values + [value for value in (more if isinstance(more, list) else [more]) if value not in values]
