"""GeoNames dumps, and the code files that name their countries and regions."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from kbexpand.records.core import Entity, parse
from kbexpand.records.errors import InputError
from kbexpand.sources.files import open_bytes

_COLUMNS = 19
_CODE_COLUMNS = 4
_QUOTED = re.compile(r'^"([^"]*)"$')
_CLASSES = {
    "A": "administrative area", "H": "water", "L": "area", "P": "populated place", "R": "road",
    "S": "facility", "T": "landform", "U": "undersea", "V": "vegetation",
}  # fmt: skip
_LEVELS = ("country", "admin1", "admin2")
_AREAS = dict.fromkeys(["PCL", "PCLD", "PCLF", "PCLI", "PCLIX", "PCLS"], "country")
_AREAS |= {"ADM1": "admin1", "ADM2": "admin2", "CONT": "continent", "RGN": "region"}


def read_geonames(paths: Sequence[Path]) -> Iterator[tuple[str, Entity]]:
    """Yield each place as an entity. An area that only a code file lists is one too, with no location."""
    areas = {}
    for _, feature in _features(paths):
        if feature["kind"] in _LEVELS and ("location" in feature or feature["codes"] not in areas):
            areas[feature["codes"]] = feature
    for place, feature in _features(paths):
        codes = feature["codes"]
        kind = feature["kind"]
        if "location" in feature or areas[codes] == feature:
            attributes = {"kind": kind, "population": feature["population"]}
            for depth, level in enumerate(_LEVELS[: len(codes) - (kind in _LEVELS)], 1):
                uncoded = codes[0] if depth == 1 else None
                attributes[level] = areas[codes[:depth]]["name"] if codes[:depth] in areas else uncoded
            fields = {name: feature.get(name) for name in ("id", "name", "aliases", "location")}
            fields["attributes"] = {name: value for name, value in attributes.items() if value}
            yield place, parse(Entity, fields, place)


def _features(paths: Sequence[Path]) -> Iterator[tuple[str, dict[str, Any]]]:
    for path in paths:
        count = 0
        for place, line in _lines(path):
            columns = [_QUOTED.sub(r"\1", column.strip()) for column in line.split("\t")]
            if any(columns) and not columns[0].lower().startswith(("#", "geonameid")):
                count += 1
                try:
                    yield place, _feature(columns)
                except (ValueError, IndexError) as error:
                    fault = (
                        f"it has {len(columns)} columns between tabs" if len(columns) != _COLUMNS else error
                    )
                    raise InputError(
                        f"{place}: not a line of a GeoNames dump or code file ({fault}). A dump has "
                        f"{_COLUMNS} columns. Give a whole file, as it was downloaded."
                    ) from None
        if not count:
            raise InputError(f"{path} has no place in it. Download it again.")


def _feature(columns: list[str]) -> dict[str, Any]:
    if len(columns) == _CODE_COLUMNS and 0 < columns[0].count(".") < len(_LEVELS):
        codes = tuple(columns[0].split("."))
        number = columns[3]
        name = columns[1]
        aliases = columns[2:3]
        population = ""
    elif columns[0].isalpha():  # countryInfo.txt
        codes = (columns[0],)
        number = columns[16]
        name = columns[4]
        aliases = []
        population = columns[7]
    else:
        number, name, plain, others, lat, lon, group, code, country, _, first, second, *rest = columns
        _, _, population, _, _, _, _ = rest[: _COLUMNS - 12]
        kind = _AREAS.get(code.upper()) or _CLASSES.get(group.upper(), "place")
        codes = (country, first, second)[: _LEVELS.index(kind) + 1 if kind in _LEVELS else None]
        located = {"location": {"lat": float(lat), "lon": float(lon)}, "kind": kind}
        return _fields(number, name, [plain, *others.split(",")], codes, population) | located
    return _fields(number, name, aliases, codes, population) | {"kind": _LEVELS[len(codes) - 1]}


def _fields(
    number: str, name: str, aliases: list[str], codes: tuple[str, ...], people: str
) -> dict[str, Any]:
    others = [alias for alias in dict.fromkeys(map(str.strip, aliases)) if alias not in ("", name)]
    fields = {"name": name, "aliases": others, "codes": codes, "population": int(people or 0)}
    return {"id": f"geonames:{int(number)}", **fields}


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    with open_bytes(path) as file:
        try:
            streams: dict[str, IO[bytes]] = {str(path): file}
            if path.suffix.lower() == ".zip":
                archive = zipfile.ZipFile(path)
                names = (name for name in archive.namelist() if name != "readme.txt")
                streams = {f"{path}/{name}": archive.open(name) for name in names}
            for name, stream in streams.items():
                with io.TextIOWrapper(stream, "utf-8-sig") as lines:
                    yield from ((f"{name}, line {number}", line) for number, line in enumerate(lines, 1))
        except (zipfile.BadZipFile, EOFError, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is cut off, or is not UTF-8 ({error}). Get a whole copy.") from None
