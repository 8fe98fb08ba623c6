"""`python -m scripts.surface`: everything that programs may rely on, one fact a line.

A release's listing is stored in tests/fixtures/releases, and a test fails if any line of it stops being true.
Parameters carry their position, kind and default, but not their annotation, which may become more precise.
"""

import dataclasses
import enum
import inspect
import typing
from collections.abc import Iterator
from typing import Any

import click

import zbc_apps
from zbc_apps import games, server, tools
from zbc_apps.cli.main import commands
from zbc_apps.pipe.session import Session
from zbc_apps.server.app import ROUTERS

_PUBLIC_DUNDERS = ("__enter__", "__exit__")
_BUILT_BY_THE_MODULE = ("Draft", "Reader")
"""Programs are handed these, so their constructors are not part of the surface."""


def _parameters(name: str, function: Any) -> Iterator[str]:
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "by keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"at {position}"
        default = parameter.default
        if default is parameter.empty:
            yield f"{name} requires {parameter.name} {place}"
        else:
            shown = repr(default) if isinstance(default, int | str | bytes | tuple | None) else "an object"
            yield f"{name} takes {parameter.name} {place}, by default {shown}"


def _class(name: str, kind: type) -> Iterator[str]:
    yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-1] if base.__module__ != "typing")
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in kind)
    elif not (
        getattr(kind, "_is_protocol", False) or typing.is_typeddict(kind) or kind.__name__ in _BUILT_BY_THE_MODULE
    ):
        yield from _parameters(f"{name}()", kind)
    if hasattr(kind, "_fields"):
        yield f"{name} unpacks as {', '.join(kind._fields)}"
    members = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    members.update(*(vars(base) for base in kind.__mro__ if base.__module__.startswith("zbc_apps")))
    for member in sorted(members):
        if not member.startswith("_") or member in _PUBLIC_DUNDERS:
            yield f"{name}.{member}"
            if inspect.isroutine(value := getattr(kind, member, None)) and callable(value) and member[0] != "_":
                yield from _parameters(f"{name}.{member}()", value)


def python_names() -> Iterator[str]:
    for module in (zbc_apps, tools, games, server):
        for name in module.__all__:
            value, full_name = getattr(module, name), f"{module.__name__}.{name}"
            yield full_name
            if inspect.isclass(value) and value.__module__.startswith("zbc_apps"):
                yield from _class(full_name, value)
            elif inspect.isfunction(value):
                yield from _parameters(f"{full_name}()", value)


def command_line(command: click.Command = commands, path: str = "zbc-apps") -> Iterator[str]:
    yield path
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for position, argument in enumerate(arguments):
        yield f"{path} {'requires' if argument.required else 'takes'} argument {position}"
    for option in command.params:
        if isinstance(option, click.Option):
            values = "as a flag" if option.is_flag else f"with {option.nargs} value"
            for flag in option.opts:
                yield f"{path} {'requires' if option.required else 'takes'} {flag} {values}"
                yield from (f"{path} {flag} allows {choice}" for choice in getattr(option.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from command_line(command.get_command(context, name), f"{path} {name}")


def pipe_operations() -> Iterator[str]:
    return (f"pipe operation {name.removeprefix('op_')}" for name in dir(Session) if name.startswith("op_"))


def _queries(dependant: Any) -> Iterator[Any]:
    yield from dependant.query_params
    for each in dependant.dependencies:
        yield from _queries(each)


def routes() -> Iterator[str]:
    for route in (route for router in ROUTERS for route in router.routes):
        for method in sorted(route.methods):
            yield f"{method} {route.path}"
            for query in _queries(route.dependant):
                yield f"{method} {route.path} {'requires' if query.field_info.is_required() else 'takes'} {query.alias}"


def listing() -> list[str]:
    return [*python_names(), *command_line(), *pipe_operations(), *routes()]


if __name__ == "__main__":
    print("\n".join(listing()))
