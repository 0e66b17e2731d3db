"""Generate docs/reference.md and interface.txt from the code. `make reference` rewrites both."""

import inspect
import re
from pathlib import Path

from pydantic import BaseModel

import kbexpand
from kbexpand.cli.app import app
from kbexpand.records.options import Edit, LinkOptions, Merge
from kbexpand.service.access import Tokens
from kbexpand.service.metrics import GAUGES, Metrics
from kbexpand.service.operations import OPERATIONS
from kbexpand.service.routes import build_routes
from kbexpand.service.settings import Settings

ROOT = Path(__file__).parent.parent
OPENING = """\
# Reference

This page is generated from the code by `make reference`.

## Commands

Results go to standard output, and progress goes to standard error. Status 2 means that the input was bad and
nothing was changed. Status 1 means that the storage or Ray failed, or that a job stopped after it had begun
to write. After Ctrl-C the status is 130. A flag in bold is required.
"""
ROUTES = """\
## Routes

A route in bold needs a token that can write, and the word in brackets is its name for `Client.call`. A `GET`
takes its fields in the query, and the others as a JSON object. Percent-encode an id in a path.
`/openapi.json` describes each request and answer, with examples.
"""
COMMON = ("--kb", "--json", "--dry-run")
"""These mean the same in every command, so they are described once."""


def commands(parent=app, words=()):
    """Yield each command after the words that name it."""
    for name in parent:
        if name.startswith("-"):
            continue
        if parent[name].default_command:
            yield " ".join([*words, name]), parent[name]
        else:
            yield from commands(parent[name], (*words, name))


def arguments(command):
    return command.assemble_argument_collection(parse_docstring=True).filter_by(show=True)


def described(argument):
    """Return an argument as an item of a list."""
    is_flag = argument.name.startswith("-")
    name = f"**`{argument.name}`**" if is_flag and argument.required else f"`{argument.name}`"
    sentences = [" ".join(argument.parameter.help.split())]
    if is_flag and argument.get_choices():
        sentences.append(f"It is one of {', '.join(argument.get_choices())}.")
    default = argument.field_info.default
    if default and default is not inspect.Parameter.empty:
        sentences.append(f"The default is {','.join(default) if isinstance(default, tuple) else default}.")
    return f"- {name}: {' '.join(sentences)}\n"


def group_of(argument):
    """Return the title of the shared group that a flag is in, or None if it is one command's."""
    title = getattr(argument.parameter.group[0], "name", argument.parameter.group[0])
    return None if title in ("Parameters", "Arguments", "Limits") else title


def reference():
    parts = [OPENING]
    shared = {"Common flags": {}}
    for words, command in commands():
        items = []
        takes = {}
        for argument in arguments(command):
            title = group_of(argument)
            if argument.name in COMMON:
                takes[f"`{argument.name}`"] = None
                shared["Common flags"][described(argument)] = None
            elif title:
                anchor = re.sub(r"[^\w-]", "", title.lower().replace(" ", "-"))
                takes[f"[{title.lower()}](#{anchor})"] = None
                shared.setdefault(title, {})[described(argument)] = None
            else:
                items.append(described(argument))
        if takes:
            items.append(f"- It also takes: {', '.join(takes)}.\n")
        summary = inspect.getdoc(command.default_command).partition("\n")[0]
        parts += [f"### {words}\n", f"{summary}\n", "".join(items)]
    parts.append("## Shared flags\n")
    for title, items in shared.items():
        parts += [f"### {title}\n", "".join(items)]
    routes = "".join(route(name, operation) for name, operation in OPERATIONS.items() if operation.reply)
    return "\n".join(filter(None, [*parts, ROUTES, routes]))


def route(name, operation):
    body = operation.request[0].model_fields if operation.request else {}
    takes = [*operation.query, *(field.alias or key for key, field in body.items())]
    fields = f" It takes {', '.join(f'`{field}`' for field in takes)}." if takes else ""
    shown = f"**`{operation.route}`**" if operation.right == "write" else f"`{operation.route}`"
    return f"- {shown} ({name}): {operation.about}{fields}\n"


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
        member = getattr(kbexpand, name)
        if inspect.isfunction(member):
            yield from parameters(name, member)
        elif issubclass(member, BaseModel):
            yield from fields(member)
    for kind in (kbexpand.KnowledgeBase, kbexpand.Client, kbexpand.Linker):
        for name, method in inspect.getmembers(kind, inspect.isroutine):
            if name == "__init__" or not name.startswith("_"):
                yield from parameters(f"{kind.__name__}.{name}", method)


def flags():
    for words, command in commands():
        for argument in arguments(command):
            is_required = argument.required and argument.name.startswith("-")
            yield f"kbexpand {words} {argument.name}" + " required" * is_required


def service():
    routes = build_routes(Settings(kb=""), Tokens([], []), None, None, Metrics(""), loopback=True)
    for path, operations in routes.openapi()["paths"].items():
        for method, operation in operations.items():
            named = f"{method.upper()} {path}"
            yield named
            yield from (f"{named} {p['name']}" for p in operation.get("parameters", ()) if p["in"] != "path")
    yield from (line for model in (LinkOptions, Edit, Merge, Settings) for line in fields(model))
    yield from (f"kbexpand_{name}" for name in GAUGES)


def interface():
    """Every public name, one on each line, so that a diff shows what CHANGELOG.md must mention."""
    return "\n".join(sorted({*python(), *flags(), *service()})) + "\n"


GENERATED = {"docs/reference.md": reference, "tests/interface.txt": interface}

if __name__ == "__main__":
    for name, generate in GENERATED.items():
        (ROOT / name).write_text(generate())
