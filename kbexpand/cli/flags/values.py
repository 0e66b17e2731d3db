"""Reading the values of flags."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable

from kbexpand.files.s3 import AnyPath, any_path
from kbexpand.records.errors import InputError
from kbexpand.service.settings import TILES


def positive(kind: type[float], at_most: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (0 < (value := kind(text)) <= at_most and math.isfinite(value)):
            raise ArgumentTypeError(
                "give a number above 0" + f" and at most {at_most}" * (at_most < math.inf)
            )
        return value

    return number


def count(text: str) -> int:
    if (value := int(text)) < 0:
        raise ArgumentTypeError("give 0 or more")
    return value


def gpus(text: str) -> float:
    if not (0 <= (value := float(text)) < 1 or (value >= 1 and value.is_integer())):
        raise ArgumentTypeError("give 0, a fraction of one GPU, or a whole number")
    return value


def stored(text: str) -> AnyPath:
    try:
        return any_path(text)
    except InputError as error:
        raise ArgumentTypeError(str(error)) from None


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ArgumentTypeError("give NAME=VALUE, such as kind=planet")
    return name.strip(), value


def degrees(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise ArgumentTypeError("give degrees with commas between them, such as 35.68,139.77") from None


def point(text: str) -> dict[str, float]:
    if len(numbers := degrees(text)) != 2:
        raise ArgumentTypeError("give a latitude and a longitude, such as 35.68,139.77")
    return {"lat": numbers[0], "lon": numbers[1]}


def column(text: str) -> tuple[str, str]:
    """A header by itself names a document's text."""
    return pair(text if "=" in text else f"text={text}")


def encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise ArgumentTypeError(
            f"{text!r} is no encoding. Give one such as cp1252, cp932 or utf-16"
        ) from None
    return text


def mark(text: str) -> str:
    """One character, which may be written `\\t` or `tab`."""
    character = "\t" if text in ("\\t", "tab") else text
    if len(character) != 1 or character in '"\r\n':
        raise ArgumentTypeError("give one character that is no quotation mark, such as '*', or the word tab")
    return character


def headers(text: str) -> list[str]:
    if not text.strip(", "):
        raise ArgumentTypeError("give the headers with commas between them, such as id,name,description")
    return text.split(",")


def beginning(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("give the beginning of the row's first cell, such as Total")
    return text.strip()


def tile_address(text: str) -> str:
    if not re.fullmatch(TILES, text):
        raise ArgumentTypeError("give an address such as https://HOST/{z}/{x}/{y}.png")
    return text
