"""Faults at single file operations, through injector.c. It needs Linux and a C compiler."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MODES = ("fails", "fails late", "stops")
"""The operation has no effect; it has its effect, or half for a write, and yet reports an error; or it and
all later ones fail, which leaves the files as a kill would."""


def preloading(folder: Path) -> dict[str, str]:
    """The environment of a process that may call `fault`."""
    source = Path(__file__).with_suffix(".c")
    library = folder / "injector.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return os.environ | {"LD_PRELOAD": str(library)}


@contextmanager
def fault(under: Path, nth: int, mode: str, error_number: int) -> Iterator[list[str]]:
    """After the block, the list holds the operation that met the fault, unless there were fewer."""
    library = ctypes.CDLL(os.environ["LD_PRELOAD"])
    met = []
    library.disarm.restype = ctypes.c_char_p
    library.arm(bytes(under), ctypes.c_long(nth), MODES.index(mode), error_number)
    try:
        yield met
    finally:
        met += filter(None, [library.disarm().decode()])
