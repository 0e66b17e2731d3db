"""Where a base's files are: in a folder, or on the hub at a revision."""

from pathlib import Path
from typing import NamedTuple

ENGLISH_BASE = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_PINNED = {
    ENGLISH_BASE: "8e2a56f90460eff3a6ec43651cd7b15ff4d28c1a",
    MULTILINGUAL_BASE: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
"""The shipped weights were fitted on these revisions."""


class Checkpoint(NamedTuple):
    """A base's folder, or its name and revision on the hub."""

    name: str
    revision: str | None = None

    @classmethod
    def named(cls, given: str) -> "Checkpoint":
        """Return the checkpoint of a folder, a hub name, or NAME@REVISION."""
        if Path(given).exists():
            return cls(given)
        name, _, revision = given.partition("@")
        return cls(name, revision or _PINNED.get(name))

    def file(self, name: str) -> Path | None:
        """Return one of its files, or None if it has no such file. Raise OSError if that is not known."""
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        if Path(self.name).is_dir():
            path = Path(self.name, name)
            return path if path.is_file() else None
        try:
            return Path(hf_hub_download(self.name, name, revision=self.revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.LocalEntryNotFoundError:  # The hub could not be asked, but may have answered before.
            if try_to_load_from_cache(self.name, name, revision=self.revision) is None:
                raise OSError(
                    f"the hub cannot be reached, and this machine has not yet asked it for {name}. "
                    "Run the command once with access to the hub."
                ) from None
            return None
