"""Earlier versions: what changed between two, and keeping one from the clean-up."""

import time
import uuid
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import reduce

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lance.dataset import LANCE_COMMIT_MESSAGE_KEY

from kbexpand.records.errors import InputError, storage_errors
from kbexpand.store.rows import (
    IMPORTED_PREFIX,
    NO_ENTITY_PREFIXES,
    ONLINE,
    REDIRECT_PREFIX,
    WAITING_PREFIXES,
    Row,
    from_table,
)
from kbexpand.store.table import addresses_in, history_of, take

HISTORY = timedelta(days=7)
MOST_VERSIONS = 10_000
READING = timedelta(hours=1)
"""A version stays for a week after it was the newest, unless that many have followed it. It always stays an
hour, since Lance's clean-up ignores live readers. Longer reads hold their version."""
EMPTY = " "
"""What a version that changed nothing notes in place of its source. No source's name is blank."""
_HELD = "held-"
_COLUMNS = ["id", "source", "checksum", "record"]
_SIDE = pa.schema(
    {"id": pa.string(), "source": pa.string(), "checksum": pa.int64(), "address": pa.uint64()}
    | {"entity": pa.bool_(), "redirect": pa.string(), "layered": pa.bool_()}
)


class Forgotten(InputError):
    """A version that the clean-up has removed, or that a restore or a rebuild has left behind."""


def at_version(dataset: lance.LanceDataset, version: int) -> lance.LanceDataset | None:
    """Return an earlier version of the newest `dataset`. Version 0, before there was a table, is None."""
    if not 0 <= version <= dataset.version:
        raise InputError(f"there is no version {version}. The newest is {dataset.version}.")
    with storage_errors(dataset.uri):
        try:
            return dataset.checkout_version(version) if version else None
        except (OSError, ValueError):
            if version in kept_versions(dataset):
                raise
    raise Forgotten(f"version {version} is no longer kept. Give a later one, or 0 for the empty beginning.")


def descends_from(dataset: lance.LanceDataset, history: str, version: int) -> bool:
    """Tell whether `dataset` is the version that had this history and number, or was written on top of it.

    It is not once the knowledge base has been rebuilt, or restored to before that version. A version that is
    no longer kept cannot be checked, so the answer is then False too. All descend from version 0.
    """
    if not 0 <= version <= dataset.version:
        return False
    try:
        earlier = at_version(dataset, version)
    except Forgotten:
        return False
    return earlier is None or history_of(earlier) == history


def noted_source(dataset: lance.LanceDataset) -> str | None:
    """Return the source that this version's commit names as its writer, if it names one."""
    with storage_errors(dataset.uri):
        transaction = dataset.read_transaction(dataset.version)
    properties = transaction.transaction_properties if transaction else None
    return (properties or {}).get(LANCE_COMMIT_MESSAGE_KEY)


def is_empty(dataset: lance.LanceDataset) -> bool:
    """Tell whether this version was made for a write that had nothing to change."""
    return noted_source(dataset) == EMPTY


def kept_versions(dataset: lance.LanceDataset) -> list[int]:
    """Return the numbers of the versions that the clean-up has left, in order."""
    with storage_errors(dataset.uri):
        return sorted(ref["version"] for ref in dataset.version_refs())


def differences(old: lance.LanceDataset | None, new: lance.LanceDataset) -> pa.Table:
    """Return the ids whose rows differ, in the order of the table. It reads only rows that came or went.

    `before` and `after` are addresses, or null. `change` is null where no entity or redirect differs.
    """
    with storage_errors(new.uri):
        came, went = _came_and_went(old, new)
    both = came.join(went, "id", join_type="full outer", right_suffix="_before")
    both = both.filter(pc.not_equal(both["checksum"], both["checksum_before"]).fill_null(True))
    was_entity = both["entity_before"].fill_null(False)
    is_entity = both["entity"].fill_null(False)
    was_redirect = both["redirect_before"].is_valid()
    cases = pc.make_struct(
        pc.and_(is_entity, was_entity),
        is_entity,
        both["redirect"].is_valid(),
        pc.or_(was_entity, was_redirect),
    )
    columns = {
        "id": both["id"],
        "change": pc.case_when(cases, "changed", "added", "merged", "removed"),
        "source": pc.coalesce(both["source"], both["source_before"]),
        "redirect": both["redirect"],
        "layered": pc.or_(both["layered"].fill_null(False), both["layered_before"].fill_null(False)),
        "was_redirect": was_redirect,
        "before": both["address_before"],
        "after": both["address"],
    }
    return pa.table(columns).sort_by([("after", "ascending"), ("before", "ascending")])


def _came_and_went(old: lance.LanceDataset | None, new: lance.LanceDataset) -> tuple[pa.Table, pa.Table]:
    came = [_SIDE.empty_table()]
    went = [_SIDE.empty_table()]
    unmatched = {fragment.fragment_id: fragment for fragment in new.get_fragments()}
    for fragment in old.get_fragments() if old else ():
        later = unmatched.pop(fragment.fragment_id, None)
        if later is None:
            went += _whole(fragment)
        elif later.num_deletions != fragment.num_deletions:
            gone = np.setdiff1d(addresses_in(fragment), addresses_in(later))
            went.append(_side(take(old, gone.tolist(), _COLUMNS), pa.array(gone)))
    for fragment in unmatched.values():
        came += _whole(fragment)
    return pa.concat_tables(came), pa.concat_tables(went)


def _whole(fragment: lance.LanceFragment) -> list[pa.Table]:
    batches = fragment.scanner(columns=_COLUMNS, with_row_address=True).to_batches()
    return [_side(batch, batch["_rowaddr"]) for batch in batches]


def _side(rows: pa.Table | pa.RecordBatch, addresses: pa.Array) -> pa.Table:
    def opens(*prefixes: str) -> pa.Array:
        return reduce(pc.or_, (pc.starts_with(rows["record"], prefix) for prefix in prefixes))

    facts = (
        pc.invert(opens(*NO_ENTITY_PREFIXES)).fill_null(False),
        pc.if_else(opens(REDIRECT_PREFIX), rows["record"], None),
        opens(IMPORTED_PREFIX, *WAITING_PREFIXES),
    )
    return pa.table([rows["id"], rows["source"], rows["checksum"], addresses, *facts], schema=_SIDE)


def rows_at(dataset: lance.LanceDataset | None, addresses: pa.ChunkedArray) -> dict[str, Row]:
    """Return one side's rows of some `differences`, by their ids."""
    wanted = addresses.drop_null().to_pylist()
    return {row.id: row for row in from_table(take(dataset, wanted))} if wanted else {}


def writers(old: lance.LanceDataset | None, new: lance.LanceDataset, changes: pa.Table) -> list[str]:
    """Return the sources that wrote a version, whose `differences` from the one before are `changes`.

    Unless its commit names one, they are the sources of the rows that it imported or removed. A version that
    did neither was written online.
    """
    if not changes:
        return []
    noted = noted_source(new)
    if noted:
        return [noted]
    found = set(changes.filter(~pc.field("layered"))["source"].unique().to_pylist())
    layered = changes.filter(pc.field("layered"))
    before = rows_at(old, layered["before"])
    after = rows_at(new, layered["after"])
    for id_, source in zip(layered["id"].to_pylist(), layered["source"].to_pylist(), strict=True):
        was = before.get(id_) or Row(id_, source, None)
        now = after.get(id_) or Row(id_, source, None)
        if (was.source, was.layered.imported) != (now.source, now.layered.imported):
            found.add(source)
    return sorted(found - {"", ONLINE}) or [ONLINE]


def hold(dataset: lance.LanceDataset) -> str:
    """Keep this version for a week, or until the tag that is returned is deleted."""
    tag = f"{_HELD}{int(time.time())}-{uuid.uuid4().hex[:8]}"
    with storage_errors(dataset.uri):
        dataset.tags.create(tag, dataset.version)
    return tag


@contextmanager
def holding(dataset: lance.LanceDataset) -> Iterator[None]:
    """Keep this version through the block."""
    tag = None
    with suppress(OSError):  # A reader may have no right to write.
        tag = hold(dataset)
    try:
        yield
    finally:
        with suppress(OSError, ValueError):
            if tag:
                dataset.tags.delete(tag)


def forget_old_versions(dataset: lance.LanceDataset) -> int:
    """Remove old versions with the files that only they use, and return how many went."""

    def newest_at(age: timedelta) -> int:
        moment = time.time() - age.total_seconds()
        return bisect_left(versions, moment, key=lambda n: committed_at(dataset.checkout_version(n))) - 1

    with storage_errors(dataset.uri):
        for tag in dataset.tags.list():
            if tag.startswith(_HELD) and int(tag.split("-")[1]) < time.time() - HISTORY.total_seconds():
                dataset.tags.delete(tag)
        versions = [version for version in kept_versions(dataset) if version <= dataset.version]
        first = max(0, newest_at(HISTORY), min(len(versions) - MOST_VERSIONS, newest_at(READING)))
        if not first:
            return 0
        cleaned = dataset.cleanup_old_versions(versions=versions[:first], error_if_tagged_old_versions=False)
    return cleaned.old_versions


def committed_at(dataset: lance.LanceDataset) -> float:
    """Return when this version was committed, in seconds since 1970."""
    return dataset.get_version()["timestamp"].timestamp()
