"""The public interface. Where a released line of interface.txt goes or changes, CHANGELOG.md says so."""

import inspect

from helpers import ROOT
from pydantic import BaseModel

import kbexpand
from kbexpand.cli.app import app
from kbexpand.records.options import Edit, LinkKeywords, LinkOptions, Merge
from kbexpand.service.access import Tokens
from kbexpand.service.metrics import GAUGES, Metrics
from kbexpand.service.routes import build_routes
from kbexpand.service.settings import Settings


def fields(model):
    for name, field in model.model_fields.items():
        yield f"{model.__name__}.{field.alias or name}" + " required" * field.is_required()


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        position = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: "
        yield f"{name}({position}{parameter.name}{default})"


def python():
    for name in kbexpand.__all__:
        yield name
        if inspect.isfunction(member := getattr(kbexpand, name)):
            yield from parameters(name, member)
        elif issubclass(member, BaseModel):
            yield from fields(member)
    for kind in (kbexpand.KnowledgeBase, kbexpand.Client, kbexpand.Linker):
        for name, method in inspect.getmembers(kind, inspect.isroutine):
            if name == "__init__" or not name.startswith("_"):
                yield from parameters(f"{kind.__name__}.{name}", method)


def commands(parent=app, words="kbexpand"):
    for name in parent:
        if not name.startswith("-"):
            command = parent[name]
            yield from (
                [(f"{words} {name}", command)]
                if command.default_command
                else commands(command, f"{words} {name}")
            )


def flags():
    for words, command in commands():
        for argument in command.assemble_argument_collection(parse_docstring=True).filter_by(show=True):
            is_flag = argument.name.startswith("-")
            yield f"{words} {argument.name}" + " required" * (is_flag and argument.required)


def service():
    app = build_routes(Settings(kb=""), Tokens([], []), None, None, Metrics(""), loopback=True)
    for path, operations in app.openapi()["paths"].items():
        for method, operation in operations.items():
            yield (route := f"{method.upper()} {path}")
            yield from (f"{route} {p['name']}" for p in operation.get("parameters", ()) if p["in"] != "path")
    yield from (line for model in (LinkOptions, Edit, Merge, Settings) for line in fields(model))
    yield from (f"kbexpand_{name}" for name in GAUGES)


def interface():
    return sorted({*python(), *flags(), *service()})


def test_every_caller_takes_the_same_options():
    keywords = list(inspect.signature(kbexpand.KnowledgeBase.link).parameters)[2:]
    assert keywords == list(LinkOptions.model_fields) == list(LinkKeywords.__annotations__)


def test_the_interface_is_the_one_that_is_pinned():
    assert interface() == (ROOT / "tests" / "interface.txt").read_text().splitlines()
