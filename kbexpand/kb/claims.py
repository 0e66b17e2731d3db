"""Which other sources' ids an import may write."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from kbexpand.store.rows import ONLINE

_NO_IMPORT = (ONLINE, "")
"""The sources of rows that no import wrote. Labels wait for their entity in a row of no source."""


@dataclass(frozen=True)
class Claim:
    """The sources that the user has named, each by its name or by a pattern as in a shell."""

    taken_over: tuple[str, ...] = ()
    """Their ids that the file has become its source's. They keep their other ids."""
    former: tuple[str, ...] = ()
    """Earlier names of the file's own source. A sync also removes their ids that the file lacks."""

    def is_former(self, source: str) -> bool:
        """Return whether this is an earlier name of the source that is being imported."""
        return source not in _NO_IMPORT and any(matches(source, name) for name in self.former)

    def forbids(self, importing: str, holder: str) -> bool:
        """Return whether a write from the source `importing` must leave the rows of `holder` alone."""
        if importing == ONLINE or holder in (importing, *_NO_IMPORT):
            return False
        return not any(matches(holder, name) for name in self.taken_over + self.former)


def matches(source: str, name: str) -> bool:
    """Return whether `name` is this source's name, or a pattern that fits it."""
    return source == name or fnmatchcase(source, name)
