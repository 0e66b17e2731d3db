"""Examples that are held as a few arrays, which can be joined and kept in a file."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Arrays:
    """Each field of a subclass is an array."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return all of these examples, in their order. There is at least one part."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def save(self, path: Path) -> None:
        """Write them so that the file appears whole."""
        draft = path.with_suffix(".partial.npz")
        np.savez(draft, **{field.name: getattr(self, field.name) for field in fields(self)})
        draft.rename(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the examples that `save` wrote."""
        with np.load(path) as arrays:
            return cls(**arrays)
