"""Importing libraries that are large, or that an extra installs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from kbexpand.records.errors import InputError


@contextmanager
def from_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that says which extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"Run `pip install '.[{extra}]'` in kbexpand's checkout."
        raise InputError(
            f"this source needs the library {error.name}, which is not installed. {advice}"
        ) from None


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
