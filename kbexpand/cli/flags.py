"""The values that flags take, and the groups of flags that several commands share.

A command is a function: its signature declares its flags, and its docstring is its help. A parameter whose
type is one of the dataclasses here stands for all the flags of that group.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from kbexpand.files.s3 import AnyPath, any_path
from kbexpand.sources.inputs.columns import Layout

STDIN = Path("/dev/stdin")


def parsed_by(parse: Callable[[str], Any], metavar: str, **settings: Any) -> Parameter:
    """Declare a flag whose value `parse` reads. A ValueError from that is shown to the user."""
    converter = lambda _, tokens: parse(tokens[-1].value)  # noqa: E731
    return Parameter(converter=converter, n_tokens=1, accepts_keys=False, metavar=metavar, **settings)


def each_parsed_by(parse: Callable[[str], Any], metavar: str, **settings: Any) -> Parameter:
    """Declare a flag that may be repeated, and gives a tuple of its values."""
    converter = lambda _, tokens: tuple(parse(token.value) for token in tokens)  # noqa: E731
    return Parameter(converter=converter, n_tokens=1, accepts_keys=False, metavar=metavar, **settings)


def _whole_number(text: str, least: int) -> int:
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"give a whole number of {least} or more")
    return int(text)


def _minutes(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError("give a number above 0")
    return float(text)


def _gpus(text: str) -> float:
    count = float(text)
    if count < 0 or not (count < 1 or count.is_integer()):
        raise ValueError("give 0, a fraction of one GPU, or a whole number")
    return count


def _input_path(text: str) -> Path:
    return STDIN if text == "-" else Path(text)


def _codes(_: type, tokens: Any) -> tuple[str, ...]:
    codes = " ".join(token.value for token in tokens).lower().replace(",", " ").split()
    if not codes:
        raise ValueError("give one value, or several with commas between them")
    return tuple(codes)


def pair(text: str) -> tuple[str, str]:
    """Return the two sides of NAME=VALUE."""
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ValueError("give NAME=VALUE, such as kind=planet")
    return name.strip(), value


def _column(text: str) -> tuple[str, str]:
    """A header by itself names a document's text."""
    return pair(text if "=" in text else f"text={text}")


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise ValueError(f"{text!r} is no encoding. Give one such as cp1252, cp932 or utf-16") from None
    return text


def _mark(text: str) -> str:
    character = "\t" if text in ("\\t", "tab") else text
    if len(character) != 1 or character in '"\r\n':
        raise ValueError("give one character that is no quotation mark, such as '*', or the word tab")
    return character


def _headers(text: str) -> tuple[str, ...]:
    if not text.strip(", "):
        raise ValueError("give the headers with commas between them, such as id,name,description")
    return tuple(text.split(","))


def _beginning(text: str) -> str:
    if not text.strip():
        raise ValueError("give the beginning of the row's first cell, such as Total")
    return text.strip()


Pairs = tuple[tuple[str, str], ...]
Count = Annotated[int, parsed_by(partial(_whole_number, least=1), "N")]
Version = Annotated[int, parsed_by(partial(_whole_number, least=0), "VERSION")]
Minutes = Annotated[float, parsed_by(_minutes, "N")]
Codes = Annotated[tuple[str, ...], Parameter(converter=_codes, metavar="A,B")]
Mark = Annotated[str, parsed_by(_mark, "MARK")]
Texts = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True, metavar="TEXT")]
InputPath = Annotated[Path, parsed_by(_input_path, "PATH")]
Stored = Annotated[AnyPath, parsed_by(any_path, "PATH")]
KbPath = Annotated[Stored, Parameter(help="The knowledge base.")]
Json = Annotated[bool, Parameter(help="Print JSON.")]
DryRun = Annotated[bool, Parameter(help="Print what would change, and change nothing.")]
ColumnFlag = Annotated[Pairs, each_parsed_by(_column, "FIELD=HEADER", name="--column")]


@Parameter(name="*", group="Workers")
@dataclass(frozen=True)
class Workers:
    """The workers of a job on Ray."""

    workers: Count | None = None
    """How many workers to use. By default there is one for each GPU, or for each CPU up to 8."""
    gpus: Annotated[float | None, parsed_by(_gpus, "N")] = None
    """The GPUs of each worker, such as 0 or 0.25. The default is 1 if one is free."""

    @property
    def need_ray(self) -> bool:
        """Whether the flags ask for something that only Ray can give."""
        return bool(self.workers or self.gpus)


@Parameter(name="*", group="Labelled sets")
@dataclass(frozen=True)
class LabelledSet:
    """Which part of a published set to read."""

    split: Literal["train", "dev", "test"] | None = None
    """The split of a published set. The default is test for `evaluate`, and otherwise train."""
    texts: Path | None = None
    """The folder of the travelogues (.tra.json) that ATD-MCL leaves out."""


@Parameter(name="*", group="Reading files")
@dataclass(frozen=True)
class FileFlags:
    """How a file is written. Each field is that of `Layout`."""

    encoding: Annotated[str, parsed_by(_encoding, "NAME")] = "utf-8"
    """The encoding of a text file, such as cp1252."""
    sheet: str | None = None
    """The sheet of a workbook, or the key in JSON. The default is the one that has the header."""
    separator: Mark | None = None
    """The mark between cells, if it is not a comma, a semicolon, a bar or a tab."""
    headers: Annotated[tuple[str, ...], parsed_by(_headers, "A,B")] = ()
    """The headers of a table that has no header row."""


@Parameter(name="*", group="Reading files")
@dataclass(frozen=True)
class DocumentFlags(FileFlags):
    """How a file's rows make documents."""

    columns: Annotated[ColumnFlag, Parameter(group="Reading documents")] = ()
    """The column that holds a field, such as text=Body. It may be repeated."""


@Parameter(name="*", group="Reading a catalogue")
@dataclass(frozen=True)
class CatalogueFlags:
    """How a table's rows make entities."""

    columns: ColumnFlag = ()
    """The column that holds a field, such as name=Title. It may be repeated."""
    list_separator: Mark | None = None
    """The mark between the aliases in a cell, if it is not a bar, a semicolon or a line break."""
    join_synonyms: bool = False
    """Make one entity of the rows that share an id, with their names as its aliases."""
    skip: Annotated[tuple[str, ...], each_parsed_by(_beginning, "TEXT", allow_leading_hyphen=True)] = ()
    """Leave out a row of totals or a footer that begins with this text. It may be repeated."""


@Parameter(name="*", group="Choosing entities")
@dataclass(frozen=True)
class Filters:
    """The limits on what is linked."""

    sources: Annotated[tuple[str, ...], Parameter(name="--source")] = ()
    """Link only to the entities of this source. It may be repeated."""
    where: Annotated[Pairs, each_parsed_by(pair, "NAME=VALUE")] = ()
    """Link only to entities that have this attribute. It may be repeated."""
    min_score: float | None = None
    """Link from this probability up, in place of the model's threshold."""

    def as_options(self) -> dict[str, Any]:
        """Return the flags as the fields of `LinkOptions`."""
        allowed: dict[str, list[str]] = {}
        for name, value in self.where:
            allowed.setdefault(name, []).append(value)
        return {"sources": self.sources, "where": allowed, "min_score": self.min_score}


def layout_of(*groups: FileFlags | CatalogueFlags, languages: tuple[str, ...] = ()) -> Layout:
    """Return what these groups of flags say of the files."""
    fields = {name: value for group in groups for name, value in vars(group).items()}
    return Layout(**fields, languages=languages)
