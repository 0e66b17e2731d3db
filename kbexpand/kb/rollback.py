"""Undoing versions by one new commit. An undo is whole, or it is refused and changes nothing."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import lance
import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.kb.install import InstalledModel
from kbexpand.kb.pending import Pending, to_change, with_labels_in_place
from kbexpand.kb.reverting import Overwritten, content, reverted
from kbexpand.kb.writer import write
from kbexpand.records.errors import InputError, storage_errors
from kbexpand.records.labels import LABEL_PREFIX
from kbexpand.store.history import at_version, differences, holding, is_empty, rows_at, writers
from kbexpand.store.rows import ONLINE, Row, from_table
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import ROWS_IN_COMMIT, Change, Store

_NAMED = 5


class Conflict(InputError):
    """A later write keeps a version from being undone whole."""


class Undone(NamedTuple):
    """How many rows a rollback wrote, and the version that holds them."""

    written: int
    version: int


class _Step(NamedTuple):
    """Consecutive versions that are to be undone."""

    old: lance.LanceDataset | None
    new: lance.LanceDataset
    changes: pa.Table


def roll_back(
    store: Store,
    first: int,
    last: int,
    source: str | None,
    dry_run: bool = False,
    installed: InstalledModel | None = None,
) -> Undone:
    """Undo these versions, or those of them that one source wrote. Edits and labels are written online.

    Raises Conflict if a later write has changed a field that is to be undone, or rests on what would go.
    """
    if first < 1:
        raise InputError(f"there is no version {first} to undo. `kbexpand versions` lists them.")
    if last < first:
        raise InputError(f"version {last} is before {first}. Give the earlier one first.")
    these = f"version {first}" if first == last else f"versions {first} to {last}"
    newest = store.snapshot()
    new = at_version(newest.dataset, last)
    assert new is not None
    if first == last and is_empty(new):
        return Undone(0, newest.version if dry_run else store.empty_version())
    old = at_version(newest.dataset, first - 1)
    with ExitStack() as holds:
        steps = [_Step(old, new, differences(old, new))]
        if source is not None:
            steps = _steps_of(source, newest.dataset, first, last)
        elif not steps[0].changes:
            raise InputError(
                f"{these} changed no entity, so there is nothing to undo. "
                "`kbexpand versions` lists what each version changed."
            )
        for step in steps:
            holds.enter_context(holding(step.old or step.new))
            holds.enter_context(holding(step.new))
        undo = _Undo(steps, these, installed or InstalledModel(store))
        if dry_run or len(undo.pieces) > 1:  # So that a refusal leaves no files behind.
            for _ in undo.pending(newest):
                pass
        version = newest.version if dry_run else write(store, undo.changes, source=ONLINE)
    return Undone(undo.written, version)


def _steps_of(source: str, newest: lance.LanceDataset, first: int, last: int) -> list[_Step]:
    """Return the versions that a source wrote, newest first."""
    steps = []
    sources = set()
    new = at_version(newest, last)
    for version in range(last, first - 1, -1):
        assert new is not None
        old = at_version(newest, version - 1)
        changes = differences(old, new)
        written_by = writers(old, new, changes)
        sources.update(written_by)
        if source in written_by:
            steps.append(_Step(old, new, changes))
        new = old
    if not steps:
        named = ", ".join(map(repr, sorted(sources))) or "no source"
        raise InputError(f"--source: these versions changed rows of {named}, and none of {source!r}.")
    return steps


@dataclass
class _Undo:
    """It reads a piece of the ids at a time, so that the undo of a large job fits in memory."""

    steps: list[_Step]
    these: str
    """The versions, as a message names them."""
    installed: InstalledModel
    written: int = 0
    pieces: list[pa.Array] = field(init=False)
    """The last has every id of a label, a redirect or a row with layers, since those bear on each other."""

    def __post_init__(self) -> None:
        changes = pa.concat_tables(step.changes for step in self.steps)
        is_label = pc.starts_with(pc.field("id"), LABEL_PREFIX)
        is_tied = is_label | pc.field("layered") | pc.field("was_redirect") | pc.field("redirect").is_valid()
        tied = pc.unique(changes.filter(is_tied)["id"])
        ids = pc.unique(changes["id"])
        plain = ids.filter(pc.invert(pc.is_in(ids, tied)))
        self.pieces = [
            plain[start : start + ROWS_IN_COMMIT] for start in range(0, len(plain), ROWS_IN_COMMIT)
        ]
        self.pieces[-1:] = [pa.concat_arrays([*self.pieces[-1:], tied])]

    def changes(self, snapshot: Snapshot) -> Iterator[Change]:
        """Yield the pieces of the commit."""
        for pending, earlier in self.pending(snapshot):
            yield to_change(snapshot, self.installed, pending, earlier)

    def pending(self, snapshot: Snapshot) -> Iterator[tuple[Pending, dict[str, Row]]]:
        """Yield each piece's rows to write, and earlier rows whose vectors may serve. Raises Conflict."""
        conflicts: dict[str, str] = {}
        tied: dict[str, Row] = {}
        is_entity: dict[str, bool] = {}
        """Of each id that an earlier piece has written."""
        for piece in self.pieces[:-1]:
            rows, earlier = self._reverted(snapshot, piece, conflicts)
            named = set(snapshot.pointing_at(rows).values())
            tied |= {id_: row for id_, row in rows.items() if row.layers or id_ in named}
            plain = {id_: row for id_, row in rows.items() if id_ not in tied}
            is_entity |= {id_: row.entity is not None for id_, row in plain.items()}
            yield _as_pending(plain), earlier
        rows, earlier = self._reverted(snapshot, self.pieces[-1], conflicts)
        tied |= rows
        conflicts = conflicts or _stranded(snapshot, tied, is_entity, self.steps[0].new)
        pending = with_labels_in_place(snapshot, _as_pending(tied))
        conflicts |= dict.fromkeys(pending.keys() & is_entity.keys(), "would get labels that were taught")
        if conflicts:
            raise self._refusal(conflicts)
        self.written = len(is_entity) + len(tied)
        yield pending, earlier

    def _reverted(
        self, snapshot: Snapshot, piece: pa.Array, conflicts: dict[str, str]
    ) -> tuple[dict[str, Row], dict[str, Row]]:
        """Return the rows that change among these ids, and the rows from before. It adds to `conflicts`."""
        held = snapshot.get(piece.to_pylist())
        rows = dict(held)
        earlier: dict[str, Row] = {}
        for step in self.steps:
            changes = step.changes.filter(pc.is_in(step.changes["id"], piece))
            after = rows_at(step.new, changes["after"])
            before = rows_at(step.old, changes["before"])
            earlier |= before
            for id_ in changes["id"].to_pylist():
                try:
                    rows[id_] = reverted(*(_row(side, id_) for side in (rows, after, before)))
                except Overwritten as error:
                    conflicts.setdefault(id_, str(error))
        changed = {id_: row for id_, row in rows.items() if content(row) != content(_row(held, id_))}
        return {id_: _leaving(row, _row(held, id_)) for id_, row in changed.items()}, earlier

    def _refusal(self, conflicts: Mapping[str, str]) -> Conflict:
        faults = [f"{_called(id_)} {fate}" for id_, fate in sorted(conflicts.items())[:_NAMED]]
        if len(conflicts) > _NAMED:
            faults.append(f"{len(conflicts) - _NAMED:,} more ids changed")
        return Conflict(
            f"{self.these} cannot be undone whole, so nothing was changed. Since then, {'; '.join(faults)}. "
            "Undo the later writes first: `kbexpand versions` lists them."
        )


def _row(rows: Mapping[str, Row], id_: str) -> Row:
    return rows.get(id_) or Row(id_, "", None)


def _leaving(row: Row, held: Row) -> Row:
    """Where an entity goes, leave its later edits and labels to wait for it, and for no other."""
    if held.entity is None or row.entity or row.redirect:
        return row
    source = row.source or ("" if held.source == ONLINE else held.source)
    names = row.layered.former_names or held.name_hashes
    return replace(row, source=source).with_layers(former_names=names, taught=held.layered.taught)


def _as_pending(rows: Mapping[str, Row]) -> Pending:
    return {id_: row if row.record or row.source == ONLINE else None for id_, row in rows.items()}


def _stranded(
    snapshot: Snapshot, rows: Mapping[str, Row], is_entity: Mapping[str, bool], undone: lance.LanceDataset
) -> dict[str, str]:
    """Return the ids at which writing these rows would leave a redirect or a label leading nowhere."""
    conflicts = {}
    leaving = snapshot.resolve(id_ for id_, row in rows.items() if not (row.entity or row.redirect))
    for id_, target in snapshot.pointing_at(leaving).items():
        if id_ not in rows and not id_.startswith(LABEL_PREFIX):
            conflicts[id_] = f"was merged into {target!r}"
    pointers = [row.target for row in rows.values() if row.target and row.source == ONLINE]
    ends = snapshot.redirect_ends(pointers, rows)
    outside = set(ends.values()) - rows.keys() - is_entity.keys()
    end_rows = snapshot.get(outside) | {id_: rows[id_] for id_ in ends.values() if id_ in rows}
    for id_, end in end_rows.items():
        if end.redirect:
            conflicts[id_] = "was merged the other way round"
        elif id_ in outside and _is_deleted(end) and not _was_deleted(undone, id_):
            conflicts[id_] = "was deleted"
    return conflicts


def _is_deleted(row: Row) -> bool:
    return row.source == ONLINE and row.entity is None


def _was_deleted(dataset: lance.LanceDataset, id_: str) -> bool:
    """Tell whether an id was marked as deleted in this version, which has no indexes to ask."""
    with storage_errors(dataset.uri):
        rows = from_table(dataset.to_table(filter=pc.field("id") == id_))
    return any(_is_deleted(row) and not row.redirect for row in rows)


def _called(id_: str) -> str:
    return f"the label {id_.removeprefix(LABEL_PREFIX)}" if id_.startswith(LABEL_PREFIX) else repr(id_)
