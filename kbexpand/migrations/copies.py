"""The copies that the first releases' `reencode` made. Their notes name a version, but not its history."""

from itertools import takewhile

import lance

from kbexpand.store.history import committed_at, kept_versions
from kbexpand.store.table import history_of


def history_of_unnoted(origin: lance.LanceDataset, version: int, copy: lance.LanceDataset, key: str) -> str:
    """Return the history of the version that the copy's setting `key` names, or "" if that one is gone.

    A version that was committed after the note is not the one that the note means.
    """
    if version not in kept_versions(origin):
        return ""
    meant = origin.checkout_version(version)
    newest_first = map(copy.checkout_version, reversed(kept_versions(copy)))
    with_the_note = takewhile(lambda earlier: earlier.config().get(key) == copy.config()[key], newest_first)
    return history_of(meant) if committed_at(meant) <= min(map(committed_at, with_the_note)) else ""
