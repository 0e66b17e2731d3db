"""What each title of a wiki stands for, in one memory-mapped file that every worker shares."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import marisa_trie

from kbexpand.records.errors import InputError

_HOPS = 5


class Version(NamedTuple):
    """A page as one export has it. Of several with one title, the greatest counts."""

    timestamp: str
    serial: int
    host: str
    redirect: str | None
    disambiguation: bool


def save_titles(versions: Iterable[tuple[str, Version]], path: Path) -> None:
    """Write the file that `Titles` reads."""
    marisa_trie.BytesTrie((title, json.dumps(version).encode()) for title, version in versions).save(
        str(path)
    )


class Titles:
    """The versions of each title."""

    def __init__(self, path: Path) -> None:
        self._trie = marisa_trie.BytesTrie().mmap(str(path))

    def newest(self, title: str) -> Version | None:
        """Return the version of a title that counts. Two wikis may not share one."""
        versions = [Version(*json.loads(value)) for value in self._trie.get(title) or ()]
        hosts = sorted({version.host for version in versions if version.host})
        if len(hosts) > 1:
            raise InputError(
                f"both {' and '.join(hosts)} have a page {title!r}, and a title is an entity's id. "
                "Ingest each wiki into its own corpus."
            )
        return max(versions, default=None)

    def resolve(self, title: str) -> str | None:
        """Return the article at the end of any redirects, even one that the exports lack.

        None for a disambiguation page, for a loop, and for a redirect out of the articles.
        """
        for _ in range(_HOPS):
            version = self.newest(title)
            if version is None:
                return title or None
            if version.redirect is None:
                return None if version.disambiguation else title
            title = version.redirect
        return None
