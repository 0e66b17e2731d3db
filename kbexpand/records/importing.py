"""Importing large libraries sooner."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Hide what the block imports from the garbage collector. It is for a program, and not for a library.

    Imports make up to a million objects that last for ever. Walking them again and again slows the start,
    the exit, and each collection in between, during which no request moves.
    """
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        gc.enable()
