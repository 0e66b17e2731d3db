"""What an import takes out of a knowledge base, once its entities are in.

An id that the corpus has given up for another, such as an obsolete term or a page's old title, leads there.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow.compute as pc

from kbexpand.kb.incoming import Incoming, from_sources
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.pending import Pending, to_change, with_labels_in_place
from kbexpand.kb.regrouping import Regrouped
from kbexpand.kb.writer import layered, remove, rows_in_batches, write
from kbexpand.records.layers import Edits, once_each
from kbexpand.sources.corpus import read_part
from kbexpand.store.rows import Redirect, Row
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store


@dataclass(frozen=True)
class Departures:
    """The ids that are to be removed, and those that are to lead to another entity."""

    removed: list[str]
    moved: dict[str, Redirect]
    spare: dict[str, Redirect]
    """Redirects from ids that were never an entity's, which are not reported."""

    def write(self, store: Store, incoming: Incoming) -> None:
        """Carry them out. An id that another source has written since is left alone."""
        if incoming.claim.former:
            _adopt(store, incoming)
        redirect(store, incoming, self.spare | self.moved)
        remove(store, incoming.source, self.removed)


def departures(incoming: Incoming, snapshot: Snapshot, groups: Regrouped, sync: bool) -> Departures:
    """Work out what is to go. Without `sync`, ids are only redirected."""
    stale = incoming.stale(snapshot) if sync or incoming.corpus.is_wikipedia else []
    renamed = _replaced(incoming) | _moved_pages(incoming, snapshot, stale) | groups.joined
    moved = _unwritten(snapshot, incoming, renamed)
    removed = [id_ for id_ in stale if sync and id_ not in moved]
    return Departures(removed, moved, groups.spare)


def _adopt(store: Store, incoming: Incoming) -> None:
    """Give the source all that is left under its former names, redirects and waiting edits too."""

    def is_former(source: str) -> bool:
        return source != incoming.source and incoming.is_its_source(source)

    def changes(snapshot: Snapshot) -> Iterator[Change]:
        left = from_sources(snapshot.current_rows("id", "source"), is_former)["id"].to_pylist()
        for rows in rows_in_batches(snapshot, left):
            yield Change([replace(row, source=incoming.source) for row in rows])

    write(store, changes, source=incoming.source)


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
    for rows in rows_in_batches(snapshot, stale):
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


def _unwritten(snapshot: Snapshot, incoming: Incoming, wanted: Mapping[str, Redirect]) -> dict[str, Redirect]:
    """Return those that are yet to be written. An id that is online or another source's is left alone."""

    def is_due(row: Row | None, redirect: Redirect) -> bool:
        return row is None or (
            (not row.source or incoming.is_its_source(row.source)) and row.redirect != redirect
        )

    rows = snapshot.get(wanted)
    return {id_: redirect for id_, redirect in wanted.items() if is_due(rows.get(id_), redirect)}


def redirect(store: Store, incoming: Incoming, moved: Mapping[str, Redirect]) -> None:
    """Make these ids lead to other entities, which get their edits and labels."""

    def change(snapshot: Snapshot) -> Change:
        due = _unwritten(snapshot, incoming, moved)
        pending: Pending = {id_: Row(id_, incoming.source, None, redirect=to) for id_, to in due.items()}
        for old in (row for row in layered(snapshot, list(due)) if row.layered.is_edited):
            passed = {old.id}
            target = due[old.id].redirect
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
    """Add the edits of the id that now leads to it. The heir's win, and an edited name becomes an alias."""
    given = dict(old.layered.edits.model_copy(deep=True))
    name = given["fields"].pop("name", None)
    if name:
        given["add_aliases"].append(name)
    edits = {
        field: given[field] | held if isinstance(held, dict) else once_each(held + given[field])
        for field, held in heir.layered.edits
    }
    return heir.with_layers(
        edits=Edits.model_validate(edits), merged=heir.layered.merged + old.layered.merged
    )
