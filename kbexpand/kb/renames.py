"""Ids that a corpus has given up for others: obsolete terms, and the old titles of Wikipedia pages."""

from collections.abc import Mapping, Sequence

import pyarrow.compute as pc

from kbexpand.kb.incoming import Incoming
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.pending import Pending, to_change, with_labels_in_place
from kbexpand.kb.writer import layered, write
from kbexpand.records.layers import Edits, once_each
from kbexpand.sources.corpus import read_part
from kbexpand.store.rows import Redirect, Row
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store


def renamed(incoming: Incoming, snapshot: Snapshot, stale: Sequence[str]) -> dict[str, Redirect]:
    """Return the redirects that a corpus calls for. `stale` has the stored ids that it lacks."""
    return _replaced(incoming) | _moved_pages(incoming, snapshot, stale)


def _replaced(incoming: Incoming) -> dict[str, Redirect]:
    """The redirects that the corpus states."""
    stored_id = incoming.stored_ids.of
    stated = {
        stored_id(old.id): Redirect(redirect=stored_id(old.by), name=old.name)
        for old in incoming.corpus.read_replaced()
    }
    if not stated:
        return {}
    current = set(incoming.ids.to_pylist())  # Another of its files may still have an id.
    return {id_: redirect for id_, redirect in stated.items() if id_ not in current}


def _moved_pages(incoming: Incoming, snapshot: Snapshot, stale: Sequence[str]) -> dict[str, Redirect]:
    """A page keeps its page id when it moves."""
    if not incoming.corpus.is_wikipedia or not stale:
        return {}
    titles: dict[str, str] = {}
    for start in range(0, len(stale), 10_000):
        rows = snapshot.get(stale[start : start + 10_000]).values()
        titles |= {str(row.entity.attributes.get("page_id")): row.id for row in rows if row.entity}
    moved: dict[str, str] = {}
    for part in incoming.corpus.entity_parts:
        table = read_part(part)
        pages = pc.struct_field(pc.extract_regex(table["record"], r'"page_id":(?P<page>\d+)'), "page")
        pairs = zip(pages.to_pylist(), table["id"].to_pylist(), strict=True)
        moved |= {titles[page]: title for page, title in pairs if page in titles}
    ids = incoming.stored_ids
    return {
        old: Redirect(redirect=ids.of(new), name=old.removeprefix(ids.prefix)) for old, new in moved.items()
    }


def unwritten(snapshot: Snapshot, incoming: Incoming, wanted: Mapping[str, Redirect]) -> dict[str, Redirect]:
    """Return those that are yet to be written. An id that is online or another source's is left alone."""

    def is_due(row: Row | None, redirect: Redirect) -> bool:
        return row is None or ((not row.source or incoming.is_own(row.source)) and row.redirect != redirect)

    rows = snapshot.get(wanted)
    return {id_: redirect for id_, redirect in wanted.items() if is_due(rows.get(id_), redirect)}


def redirect(store: Store, incoming: Incoming, moved: Mapping[str, Redirect]) -> None:
    """Make these ids lead to other entities, which get their edits and labels."""

    def change(snapshot: Snapshot) -> Change:
        due = unwritten(snapshot, incoming, moved)
        pending: Pending = {id_: Row(id_, incoming.source, None, redirect=to) for id_, to in due.items()}
        for old in (row for row in layered(snapshot, list(due)) if row.layered.is_edited):
            passed, target = {old.id}, due[old.id].redirect
            while target in due and target not in passed:
                passed.add(target)
                target = due[target].redirect
            heir = snapshot.entity_row(target) or snapshot.get([target]).get(target) or Row(target, "", None)
            if heir.id not in due and not heir.redirect:
                pending[heir.id] = _inheriting(pending.get(heir.id) or heir, old)
        return to_change(snapshot, InstalledModel(store), with_labels_in_place(snapshot, pending))

    if moved:
        write(store, change, source=incoming.source)


def _inheriting(heir: Row, old: Row) -> Row:
    """With the edits of the id that now leads to it. Its own win, and an edited name becomes an alias."""
    own, given = dict(heir.layered.edits), dict(old.layered.edits.model_copy(deep=True))
    if name := given["fields"].pop("name", None):
        given["add_aliases"].append(name)
    joined = {k: given[k] | v if isinstance(v, dict) else once_each(v + given[k]) for k, v in own.items()}
    return heir.with_layers(
        edits=Edits.model_validate(joined), merged=heir.layered.merged + old.layered.merged
    )
