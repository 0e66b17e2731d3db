"""Reading the corpora that earlier releases stored, as if this release had stored them."""

from typing import Any


def upgrade_corpus(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return the manifest with its `kind`. The first release stated none, but its counts tell."""
    if "redirects" in manifest:
        return {"kind": "wikipedia"} | manifest
    if "objects" in manifest:
        return {"kind": "osm"} | manifest
    return {"kind": "records"} | manifest
