"""What a null label rules out, and what it leaves open."""

import json
from collections.abc import Sequence
from typing import Any

from kbexpand.records.labels import LABEL_PREFIX
from kbexpand.store.view import RowAddress, View
from kbexpand.text.folding import stem_key
from kbexpand.text.names import unqualified


def _extras(view: View, label: RowAddress) -> dict[str, Any]:
    return json.loads(view.fact(label, "extras") or "{}")


def newcomers(view: View, surface: str, namesakes: Sequence[str]) -> frozenset[RowAddress]:
    """Return the entities that go by a surface, other than the `namesakes` that its null label rules out."""
    unlisted = view.namesakes(surface) - set(view.resolve(namesakes).values())
    return frozenset(entity for entity in unlisted if not _is_only_taught(view, entity, surface))


def _is_only_taught(view: View, entity: RowAddress, surface: str) -> bool:
    """Tell whether an entity may go by a surface only because a label of format 3 or 4 made it an alias."""
    key = stem_key(surface)
    name = unqualified(view.fact(entity, "name"))
    if key in {stem_key(name), *map(stem_key, name.split()[-1:])}:
        return False
    pointers = view.locate(view.leading_to([view.fact(entity, "id")]))
    labels = (address for id_, address in pointers.items() if id_.startswith(LABEL_PREFIX))
    earlier = (label for label in labels if "opinion" not in _extras(view, label))
    return any(stem_key(view.fact(label, "name")) == key for label in earlier)


def is_ignored(view: View, surface: str) -> bool:
    """Tell whether a person has given it a null label, other than one that says that it is a name."""
    nulls = (_extras(view, label) for label, entity in view.labels_of(surface).items() if entity is None)
    return any(not (extras.get("is_name") or extras.get("by_model")) for extras in nulls)


def left_open(view: View, label: RowAddress) -> frozenset[RowAddress]:
    """Return the `newcomers` of a null label. One that says "not a name" holds whatever is added."""
    extras = _extras(view, label)
    if extras.get("is_name") is False or "namesakes" not in extras:
        return frozenset()
    return newcomers(view, view.fact(label, "name"), extras["namesakes"])
