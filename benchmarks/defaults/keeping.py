"""Keeping a stage's result, so that an interrupted recipe goes on from it."""

import logging
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

log = logging.getLogger(__name__)

Made = TypeVar("Made")


def kept(path: Path, make: Callable[[], Made]) -> Made:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".partial").write_bytes(pickle.dumps(make(), pickle.HIGHEST_PROTOCOL))
        path.with_suffix(".partial").rename(path)
        log.info("Made %s", path.name)
    return pickle.loads(path.read_bytes())
