"""What a service is told: by `kbexpand serve`, or by the `args` of a Serve config file."""

import math

from pydantic import Field

from kbexpand.records.core import Record

LONGEST_QUERY = 1000
TABLES = (".csv", ".tsv")
UPLOADS = (".txt", ".md", ".html", *TABLES, ".jsonl", ".ndjson", ".json")
"""The files that the page opens. None is packed, so the limit on a request also bounds what is read."""
ENCODINGS = {
    "utf-8": "UTF-8",
    "cp1252": "Western European (Windows, Excel)",
    "utf-16": "UTF-16",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
    "cp874": "Thai",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp949": "Korean",
    "mac_roman": "Western European (Mac)",
}
"""Those that the page offers, by Python's name."""
TILES = r"https?://[\w.:\[\]-]+/\S*\{z\}\S*\{[xy]\}\S*\{[xy]\}\S*"
_MEGABYTE = 2**20


class Limits(Record):
    """What one request may hold and take."""

    max_request_bytes: int = Field(default=10_000_000, gt=0, description="The largest request body.")
    max_document_characters: int = Field(default=1_000_000, gt=0, description="The longest document.")
    max_items: int = Field(default=1000, gt=0, description="The most documents or entities in a request.")
    max_mentions: int = Field(default=100_000, gt=0, description="The most given mentions in a request.")
    max_candidates: int = Field(
        default=1_000_000, gt=0, description="The most given candidates in a request."
    )
    timeout_seconds: int = Field(default=600, gt=0, description="The longest wait, for each megabyte sent.")

    def seconds_for(self, body_bytes: int) -> int:
        """Return how long the answer to a body of this size may take."""
        return self.timeout_seconds * max(1, math.ceil(body_bytes / _MEGABYTE))


class Settings(Limits):
    """All that a service is told."""

    kb: str
    open_reads: bool = False
    """Whether linking and reading need no token. Writes always need one."""
    allowed_hosts: list[str] = Field(default_factory=list)
    """Names in the Host header that a service on loopback accepts besides its own, such as a proxy's."""
    allowed_origins: list[str] = Field(default_factory=list)
    """Sites whose pages may call the Reconciliation API, besides those on loopback."""
    tiles: str | None = Field(default=None, pattern=f"^{TILES}$")
    """The address of the map's tiles. Without it, the page calls no other server."""
    tiles_credit: str = ""
    threads: int | None = Field(default=None, gt=0)
    """Of each replica. By default, the CPUs that it reserves."""
