"""The command that compares two outputs of `link`."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import mmh3

from kbexpand.cli.flags import Count, Json
from kbexpand.cli.printing import show, show_table
from kbexpand.records.linked import in_context

_EXAMPLES = 3
_ENTITIES = 20


class _Link(NamedTuple):
    id: str
    name: str | None
    place: dict[str, Any]
    """Its document, span and context."""


def diff(old: Path, new: Path, /, *, limit: Count | None = None, json: Json = False) -> None:
    """Compare two outputs of `link`: the links that were added, removed and changed, by entity.

    Args:
        old: What `link` wrote before, as JSON Lines or CSV.
        new: What it wrote afterwards.
        limit: How many entities to list. The default is 20, or all of them in JSON.
    """
    from kbexpand.cli.formats import is_csv

    by_text = not (is_csv(old) or is_csv(new))
    old_links = _links(old, by_text)
    new_links = _links(new, by_text)
    totals = dict.fromkeys(("added", "removed", "changed", "unchanged"), 0)
    entities: dict[str, dict[str, Any]] = {}
    for key, latest in (old_links | new_links).items():
        before = old_links.get(key)
        after = new_links.get(key)
        change = _change(before, after)
        totals[change] += 1
        if change == "unchanged":
            continue
        example = {"change": change, **latest.place, "old": before and before.id, "new": after and after.id}
        for link, count in ((before, "lost"), (after, "gained")):
            if link:
                blank: dict[str, Any] = {
                    "id": link.id,
                    "name": link.name,
                    "gained": 0,
                    "lost": 0,
                    "examples": [],
                }
                entity = entities.setdefault(link.id, blank)
                entity[count] += 1
                entity["examples"] = [*entity["examples"], example][:_EXAMPLES]
    ranked = sorted(entities.values(), key=lambda entity: (-entity["gained"] - entity["lost"], entity["id"]))
    if json:
        show({**totals, "entities": ranked[:limit]}, as_json=True)
        return
    show(totals)
    if ranked:
        _show_entities(ranked, limit or _ENTITIES)


def _change(before: _Link | None, after: _Link | None) -> str:
    if before and after:
        return "unchanged" if before.id == after.id else "changed"
    return "added" if after else "removed"


def _show_entities(ranked: list[dict[str, Any]], limit: int) -> None:
    heads = ["id", "name", "gained", "lost"]
    show_table(heads, [[entity[head] for head in heads] for entity in ranked[:limit]])
    if len(ranked) > limit:
        print(f"and {len(ranked) - limit:,} more entities; raise --limit to see them")
    heads = ["change", "old", "new", "document", "context"]
    examples = [example for entity in ranked[:limit] for example in entity["examples"]]
    show_table(heads, list(dict.fromkeys(tuple(example[head] for head in heads) for example in examples)))


def _links(path: Path, by_text: bool) -> dict[object, _Link]:
    """A document with no id is known by its text, or by its number where the other file has no texts."""
    from kbexpand.cli.formats import read_output

    links: dict[object, _Link] = {}
    seen = Counter[object]()
    for number, document in enumerate(read_output(path), 1):
        name = str(number) if document.id is None else document.id
        key = mmh3.hash128(document.text or "") if by_text and document.id is None else name
        seen[key] += 1
        for start, end, surface, entity_id, entity_name in document.mentions:
            if entity_id is not None:
                context = surface if document.text is None else in_context(document.text, start, end)
                place = {"document": name, "start": start, "end": end, "context": " ".join(context.split())}
                links[key, seen[key], start, end] = _Link(entity_id, entity_name, place)
    return links
