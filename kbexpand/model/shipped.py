"""The fitted weights that the package ships. A card beside each file says how it was made."""

import hashlib
from functools import cache
from pathlib import Path

DEFAULTS = Path(__file__).parent / "defaults"


@cache
def default_id() -> str:
    """It changes with any of the weights. A trained model records the one that it started from."""
    files = sorted(DEFAULTS.glob("*.safetensors"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:20]
