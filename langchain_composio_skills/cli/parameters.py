"""Checks what was typed, before anything is loaded or fetched."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any, NoReturn

import click

from langchain_composio_skills.files.formats import FORMATS
from langchain_composio_skills.storable import MAX_DEPTH, require_storable

_EXAMPLE = """'{"owner": "acme", "repo": "api"}'"""


def not_blank(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise click.BadParameter("it is empty.")
    return value


def json_object(context: click.Context, parameter: click.Parameter, value: str | None) -> dict[str, Any] | None:
    """JSON itself, `@file`, or `@-` for standard input."""
    if value is None:
        return None
    text: str | bytes = value
    if value.startswith("@"):
        try:
            with click.open_file(os.path.expanduser(value[1:]), "rb") as file:
                text = file.read()
        except OSError as error:
            raise click.BadParameter(f"{value[1:]!r} cannot be read: {error.strerror}.") from None
    try:
        parsed = json.loads(text, parse_constant=_refuse)
    except RecursionError:
        raise click.BadParameter(f"it is nested more than {MAX_DEPTH} levels deep, which cannot be stored.") from None
    except ValueError as error:
        fix = f"Put keys and strings in double quotes and the whole in single ones, as in {_EXAMPLE}, or use @file."
        if os.path.isfile(value):
            fix = f"To read that file, write @{value}."
        raise click.BadParameter(f"it is not JSON ({error}). {fix}") from None
    if not isinstance(parsed, dict):
        raise click.BadParameter(f"it must be a JSON object, as in {_EXAMPLE}.")
    try:
        require_storable(parsed)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return parsed


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


def assignments(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    given: dict[str, str] = {}
    for name, equals, value in (each.partition("=") for each in values):
        if not equals or name.strip() in given:
            raise click.BadParameter(f"give {name!r} once, as NAME=VALUE. Write a list or an object as JSON.")
        given[name.strip()] = value
    return given


def export_file(context: click.Context, parameter: click.Parameter, value: str) -> Path | None:
    if Path(value).suffix.lower() not in FORMATS:
        raise click.BadParameter(f"its extension picks the format, and must be one of {', '.join(FORMATS)}.")
    return writable_file(context, parameter, value)


def writable_file(context: click.Context, parameter: click.Parameter, value: str | None) -> Path | None:
    if value is None:
        return None
    path = Path(os.path.expanduser(value))
    try:
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise click.BadParameter(f"{value!r} exists, and is not a file that can be replaced.")
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as error:
        raise click.BadParameter(f"{value!r} cannot be written: {error.strerror}. Check its directory.") from None
    return path
