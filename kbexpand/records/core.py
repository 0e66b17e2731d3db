"""The records that files, HTTP and Python share. Offsets count code points, end exclusive."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)
from pydantic_core import from_json

from kbexpand.records.errors import InputError, explain


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank; give it at least one visible character")
    return text


def _integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("is not a number; give the offset in code points")
    return value


def _shallow(value: Any, levels: int = 32) -> Any:
    if isinstance(value, dict | list):
        if not levels:
            raise ValueError("is nested over 32 levels deep; flatten it")
        for member in value.values() if isinstance(value, dict) else value:
            _shallow(member, levels - 1)
    elif isinstance(value, str):
        value.encode()  # Raises a ValueError for a lone surrogate.
    return value


def _is_none(value: Any) -> bool:
    return value is None


def _span_fault(start: int, end: int, text: str) -> str | None:
    if start < end <= len(text):
        return None
    return (
        f"the span {start}..{end} is empty or outside its text of {len(text)} characters; "
        "offsets count Unicode code points from 0, end exclusive"
    )


# The length constraint makes pydantic refuse lone surrogates, which no tokenizer or file can hold.
Text = Annotated[str, Field(min_length=0)]
Name = Annotated[Text, AfterValidator(_not_blank)]
Id = Annotated[Name, BeforeValidator(_integer_as_text)]
Offset = Annotated[int, Field(ge=0), BeforeValidator(_not_boolean)]
Attributes = Annotated[dict[Text, JsonValue], AfterValidator(_shallow)]
Count = Annotated[int, Field(ge=0, lt=2**40)]


class Record(BaseModel):
    """A model that refuses unknown fields, infinities and NaN."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Sentence(Record):
    """A sentence, and the span in it that mentions an entity."""

    text: Text
    start: Offset
    end: Offset

    @model_validator(mode="after")
    def _span_is_inside(self) -> Self:
        fault = _span_fault(self.start, self.end, self.text)
        if fault:
            raise ValueError(fault)
        return self


class Location(Record):
    """A point on Earth, in degrees."""

    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=180)


class Entity(Record):
    """Something that mentions can link to. Only `id` and `name` are required."""

    id: Id
    name: Name
    aliases: list[Name] = Field(default_factory=list)
    description: Text = ""
    sentences: list[Sentence] = Field(default_factory=list)
    attributes: Attributes = Field(default_factory=dict)
    location: Location | None = None
    members: list[Id] = Field(default_factory=list)
    same_as: list[Id] = Field(default_factory=list)
    popularity: float | None = Field(default=None, ge=0)
    counts: dict[Text, dict[Text, Count]] = Field(default_factory=dict)
    """Links by source and surface. No source at all means that the prior is unknown, not that it is low."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class Agreement(Record):
    """How one cell of a table's row compares with an attribute of an entity."""

    column: str
    attribute: str
    kind: str
    value: JsonValue
    """The entity's."""
    similarity: float | None
    """From 0 to 1, or None if either has no value."""
    weight: float
    """What it adds to the log odds of the link."""


class Link(Record):
    """The entity chosen for a mention. `score` is its probability."""

    id: str
    name: str
    score: float
    location: Location | None = None
    members: list[str] = Field(default_factory=list)
    # These three are there only where `LinkOptions` asks for them.
    attributes: dict[str, JsonValue] | None = Field(default=None, exclude_if=_is_none)
    same_as: list[str] | None = Field(default=None, exclude_if=_is_none)
    explanation: dict[str, float] | None = Field(default=None, exclude_if=_is_none)
    columns: list[Agreement] | None = Field(default=None, exclude_if=_is_none)
    """Only for a mention that has `cells`."""


class Mention(Record):
    """A span of a document. `entity` is the right answer, read only by training and evaluation."""

    model_config = ConfigDict(extra="allow")

    start: Offset
    end: Offset
    entity: Id | None = None
    candidates: list[Id] | None = None
    cells: Attributes | None = Field(default=None, max_length=1000, exclude_if=_is_none)
    """Where it is the name in a table's row, the row's other cells by header."""
    link: Link | None = None


class Document(Record):
    """A text to link. Without `mentions` they are found. Fields of the user's own pass through."""

    model_config = ConfigDict(extra="allow")

    id: Text | int | None = None
    text: Text
    mentions: list[Mention] | None = None

    @model_validator(mode="after")
    def _spans_are_inside(self) -> Self:
        for index, mention in enumerate(self.mentions or ()):
            fault = _span_fault(mention.start, mention.end, self.text)
            if fault:
                raise ValueError(f"mentions[{index}]: {fault}")
        for field in self.model_extra or ():
            if field.lower() == "mentions":
                raise ValueError(f"{field}: write this field as 'mentions', or its spans would be ignored")
        return self


class Change(Record):
    """What became of an id, up to `kb_version`."""

    id: str
    change: Literal["added", "changed", "merged", "removed"]
    into: str | None = None
    kb_version: int
    history: str = ""
    """The identity of that version, to give back with it."""


R = TypeVar("R", bound=BaseModel)


def parse(kind: type[R], value: Any, place: str) -> R:
    """Return `value` as a record of this kind, or raise an InputError that names `place`."""
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        raise InputError(f"{place}: {explain(error)}") from None


def parse_all(kind: type[R], values: Iterable[R | Mapping[str, Any]], name: str) -> list[R]:
    """Return a list of records. An error names its record as `name[index]`."""
    if isinstance(values, str | Mapping | kind):
        raise InputError(f"{name}: give a list, even of one.")
    return [parse(kind, value, f"{name}[{index}]") for index, value in enumerate(values)]


def parse_documents(given: Iterable[Document | Mapping[str, Any] | str]) -> list[Document]:
    """Return the documents to link, of which any may be just a text."""
    if isinstance(given, Mapping | Document):
        raise InputError("documents: give a list, even of one.")
    if hasattr(given, "columns"):  # Iterating over a data frame of pandas would give its headers.
        raise InputError("documents: give a table's column of texts, or join its rows with kbexpand.match.")
    listed = [given] if isinstance(given, str) else given
    return parse_all(
        Document, ({"text": one} if isinstance(one, str) else one for one in listed), "documents"
    )


DEEPEST = 200
"""The most levels of lists and objects in any JSON that is read. pydantic's parser stops there by itself."""


def too_deep(place: object) -> InputError:
    """Return the error for JSON that is nested too deeply."""
    return InputError(f"{place}: the JSON is nested over {DEEPEST} levels deep. Flatten it.")


def load_json(text: str | bytes, place: str, advice: str, allow_nan: bool = False) -> Any:
    """Return any JSON value. This parser refuses lone surrogates and deep nesting, unlike `json`."""
    try:
        return from_json(text, allow_inf_nan=allow_nan)
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise too_deep(place) from None
        fault = str(error).replace("line 1 column", "column")
        raise InputError(f"{place}: not valid JSON ({fault}). {advice}") from None


def load_object(text: str | bytes, place: str, advice: str) -> dict[str, Any]:
    """Return a JSON object that holds no NaN."""
    value = load_json(text, place, advice)
    if not isinstance(value, dict):
        raise InputError(f"{place}: not a JSON object. {advice}")
    return value


def to_json(record: Record) -> str:
    """Return a record as the corpus and the store keep it."""
    return record.model_dump_json(exclude_defaults=True)


OSM_OBJECTS = ("node/", "way/", "relation/")
"""What the `members` of a group from OpenStreetMap begin with."""


def popularity_of(entity: Entity) -> float | None:
    """Return an entity's `popularity` or, lacking one, its attribute `population`."""
    people = entity.attributes.get("population")
    counted = isinstance(people, int | float) and not isinstance(people, bool) and 0 <= people < 2**40
    return people if entity.popularity is None and counted else entity.popularity  # type: ignore[return-value]


def surface_counts(entity: Entity) -> Counter[str]:
    """Return the links to an entity by surface, over all sources."""
    total: Counter[str] = Counter()
    for counts in entity.counts.values():
        total.update(counts)
    return total


def names_of(entity: Entity) -> list[str]:
    """Return an entity's name and aliases. If it has no counts, its sentences' spans count too."""
    spans = () if entity.counts else (s.text[s.start : s.end].strip() for s in entity.sentences)
    return list(dict.fromkeys(filter(None, (entity.name, *entity.aliases, *spans))))
