"""What a call may ask for besides its records. Python, HTTP and the command line share these fields."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from kbexpand.records.core import Attributes, Id, Location, Name, Record, Sentence, Text, parse

_WITHDRAWABLE = ("name", "description", "location", "aliases", "sentences", "attributes")


def _one_as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _upright(box: tuple[float, ...]) -> tuple[float, ...]:
    if box[1] > box[3]:
        raise ValueError("its south is above its north; give west, south, east, north")
    return box


Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
Names = Annotated[list[Name], BeforeValidator(_one_as_list)]


class LinkOptions(Record):
    """The options of linking."""

    sources: Names = Field(default_factory=list)
    """Link only to entities from one of these."""
    where: dict[Name, JsonValue] = Field(default_factory=dict)
    """Link only to entities that have all these attributes. A list allows any of its values."""
    min_score: float | None = Field(default=None, ge=0, le=1)
    include: Names = Field(default_factory=list)
    """Attributes to return with each link, and `same_as`."""
    top_k: int = Field(default=0, ge=0, le=100)
    """List this many of each mention's likeliest candidates as its `alternatives`."""
    explain: bool = False
    bbox: Annotated[tuple[Longitude, Latitude, Longitude, Latitude], AfterValidator(_upright)] | None = None
    """Prefer places in this box: west, south, east, north, as in GeoJSON."""
    near: Location | None = None
    """Prefer places near this point."""
    always_link: bool = False
    """Link the likeliest candidate even where "none" is likelier."""
    every_name: bool = False
    """Link every occurrence of a name or an alias in raw text, however unlikely it is to be a mention."""
    ignore: Names = Field(default_factory=list)
    """Surfaces that are never linked, in any letter case."""


class LinkKeywords(TypedDict, total=False):
    """`LinkOptions` as keywords."""

    sources: Sequence[str]
    where: Mapping[str, Any]
    min_score: float | None
    include: Sequence[str]
    top_k: int
    explain: bool
    bbox: Sequence[float] | None
    near: Location | Mapping[str, float] | None
    always_link: bool
    every_name: bool
    ignore: Sequence[str]


def _withdrawable(name: str) -> str:
    if name not in _WITHDRAWABLE and not name.startswith("attributes."):
        raise ValueError(f"{name[:100]!r} is no field; give {', '.join(_WITHDRAWABLE)} or attributes.NAME")
    return name


class Edit(Record):
    """Changes to a stored entity. What is both removed and added stays."""

    add_aliases: Names = Field(default_factory=list)
    remove_aliases: Names = Field(default_factory=list)
    add_sentences: list[Sentence] = Field(default_factory=list)
    remove_sentences: list[Sentence] = Field(default_factory=list)
    name: Name | None = None
    description: Text | None = None
    location: Location | None = None
    """Null removes it."""
    attributes: Attributes = Field(default_factory=dict)
    """Only these are set. Null removes one."""
    withdraw: Annotated[
        list[Annotated[Text, AfterValidator(_withdrawable)]], BeforeValidator(_one_as_list)
    ] = Field(default_factory=list)
    """The fields that are to follow the imported row again."""

    @property
    def fields(self) -> dict[str, JsonValue]:
        """Those of the name, description and location that it sets."""
        given = self.model_dump(include={"name", "description", "location"}, exclude_unset=True)
        return {name: value for name, value in given.items() if value is not None or name == "location"}

    @classmethod
    def of(cls, *lists: Sequence[Any], **others: Any) -> Self:
        """Return the edit that has these four lists, in order, and any other fields."""
        return parse(cls, dict(zip(cls.model_fields, lists, strict=False)) | others, "edit")


class EditKeywords(TypedDict, total=False):
    """The fields of `Edit` after its four lists, as keywords."""

    name: str
    description: str
    location: Location | Mapping[str, float] | None
    attributes: Mapping[str, Any]
    withdraw: Sequence[str]


class Rollback(Record):
    """The version to undo."""

    version: int = Field(ge=1, strict=True)


class Merge(Record):
    """The id that goes, and the one that it is merged into."""

    old: Id = Field(alias="from")
    into: Id
