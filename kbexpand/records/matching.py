"""What matching a table may ask for, and the weights that it estimates."""

from pydantic import Field

from kbexpand.records.core import Name, Record
from kbexpand.records.options import LinkOptions, Names


class ColumnWeight(Record):
    """A column of the rows, the attribute that it is compared with, and how much the comparison counts."""

    column: str
    attribute: str
    kind: str
    agreement: float
    """The factor of the log likelihood ratio where that speaks for a candidate."""
    disagreement: float
    """Its factor where it speaks against one."""


class Weights(Record):
    """A candidate's log odds against "none", as a weighted sum."""

    columns: list[ColumnWeight]
    offset: float = 0
    """It is low where few rows have a match."""
    scorer: float = 1
    """The factor of the scorer's log odds."""
    spelling: float = 0
    """That of the log likelihood ratio of the two names, compared as texts."""
    whole_row: float = 0
    """That of how unlike the row and the entity are as one text each, which sees into misplaced values."""


class MatchOptions(LinkOptions):
    """The options of linking, and those for mentions that have `cells`."""

    pairs: dict[Name, Name] = Field(default_factory=dict)
    """By header, the attribute to compare a column with. The others are paired by themselves."""
    require: Names = Field(default_factory=list)
    """The columns that must agree wherever both the row and the entity have a value."""
    one_to_one: bool = False
    """Link each entity to one row at most."""
    weights: Weights | None = None
    """Those estimated for the table. Without them, columns are paired by header and have equal weights."""
