"""The commands, their options, and the checks of what was typed.

Each command imports its work when it runs, so that help and usage errors are quick.
"""

import json
import os
import tempfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import click

from langchain_composio_skills.cli.report import reporting
from langchain_composio_skills.files import FORMATS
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


def point_in_time(context: click.Context, parameter: click.Parameter, value: str | None) -> datetime | None:
    try:
        return None if value is None else datetime.fromisoformat(value).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter("give a date or a time, as in 2026-03-01 or 2026-03-01T09:00.") from None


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


_EXIT_CODES = (
    "Exit codes: 0 completed, 1 set-up or provider error, 2 wrong usage, 3 partly done, 4 failed, "
    "5 needs a sign-in, 6 needs an answer, 7 the model asked a question, 130 interrupted."
)
_MODEL: dict[str, Any] = {
    "metavar": "PROVIDER:NAME",
    "envvar": "COMPOSIO_SKILLS_MODEL",
    "show_envvar": True,
    "callback": not_blank,
}
_user = click.option(
    "--user", metavar="ID", envvar="COMPOSIO_SKILLS_USER", show_envvar=True, help="Whose connected accounts to use."
)
_fake = click.option("--fake", is_flag=True, help="Use fake Slack, Gmail, GitHub and Sheets. Needs no Composio key.")
_db = click.option("--db", type=click.Path(dir_okay=False, path_type=Path), help="The SQLite file that keeps threads.")
_whose = click.option("--user", metavar="ID", envvar="COMPOSIO_SKILLS_USER", show_envvar=True, help="Whose record.")
_rehearsals = click.option("--fake", is_flag=True, help="That of the runs with --fake, in place of the live ones.")
_json = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
_THREAD_OPTIONS = (
    _user,
    click.option(
        "--writes",
        type=click.Choice(["ask", "allow", "deny"]),
        default="ask",
        show_default=True,
        help="What to do before a call that changes something.",
    ),
    click.option("--preview", is_flag=True, help="Show what would be changed, and change nothing."),
    click.option(
        "--files",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
        help="The only folder from which files are attached, and in which they are saved.",
    ),
    click.option(
        "--timezone",
        metavar="ZONE",
        envvar="COMPOSIO_SKILLS_TIMEZONE",
        show_envvar=True,
        help="The user's IANA time zone, such as Europe/Paris.",
    ),
    click.option("--thread", metavar="NAME", callback=not_blank, help="The thread to start or go on with."),
    click.option("--answer", metavar="JSON", callback=json_object, help="Answer a paused thread's question, or @file."),
    _db,
    _fake,
    _json,
)


def _on_a_thread(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_THREAD_OPTIONS):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, epilog=_EXIT_CODES)
@click.version_option(package_name="langchain-composio-skills")
def main() -> None:
    """Do tasks in your apps with Composio's tools and skills. Start with `demo`."""


@main.command()
def demo() -> None:
    """Watch a task run on fake apps, with no keys."""
    with reporting(stderr=False) as report:
        from langchain_composio_skills.cli.demo import play

        play(report)


@main.command(epilog=_EXIT_CODES)
@click.argument("task", required=False, callback=not_blank)
@click.option("--model", required=True, help="A chat model that can call tools.", **_MODEL)
@click.option("--save", metavar="FILE", callback=writable_file, help="Once it is done, save the task as a recipe.")
@_on_a_thread
def run(task: str | None, save: Path | None, as_json: bool, **options: Any) -> None:
    """Do TASK, asking for sign-ins and approvals.

    With --thread and no TASK, go on with a run that paused or was killed.
    """
    if not task and not options["thread"]:
        raise click.UsageError("Give a task, or the --thread to resume.")
    if task and options["answer"] is not None:
        raise click.UsageError("--answer resumes a paused thread, so it takes no task.")
    if save and options["preview"]:
        raise click.UsageError("A recipe is made from a task that was done, so --save cannot go with --preview.")
    with reporting(as_json=as_json) as report:
        from langchain_composio_skills.cli.work import ThreadOptions, run_task

        run_task(report, ThreadOptions(**options), task, save)


@main.command(epilog=_EXIT_CODES)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--set", "inputs", metavar="NAME=VALUE", multiple=True, callback=assignments, help="Give an input.")
@click.option("--model", metavar="PROVIDER:NAME", callback=not_blank, help="Judges rows, and takes over on drift.")
@click.option("--baseline", is_flag=True, help="Mark what its once steps find as handled, and write nothing.")
@_on_a_thread
def replay(file: Path, inputs: dict[str, str], baseline: bool, as_json: bool, **options: Any) -> None:
    """Run the recipe in FILE, with no model.

    With a --thread that has begun, go on with that run, or retry it if it fell short.
    """
    with reporting(as_json=as_json) as report:
        from langchain_composio_skills.cli.work import ThreadOptions, replay_recipe

        replay_recipe(report, ThreadOptions(**options), file, inputs, baseline)


@main.command(epilog=_EXIT_CODES)
@click.argument("task", callback=not_blank)
@click.option("--model", help="Splits the task into searches. Without one, the task is the search.", **_MODEL)
@_user
@_fake
@_json
def plan(as_json: bool, **options: Any) -> None:
    """Show TASK's steps and pitfalls, and run nothing."""
    with reporting(as_json=as_json) as report:
        from langchain_composio_skills.cli.work import show_plan

        show_plan(report, **options)


@main.command(epilog=_EXIT_CODES)
@click.argument("tool", callback=not_blank)
@click.option("--args", "arguments", metavar="JSON", default="{}", callback=json_object, help="Or @file, or @-.")
@click.option("--out", required=True, metavar="FILE", callback=export_file, help="A .jsonl or .csv file.")
@_user
@_fake
def collect(**options: Any) -> None:
    """Export every item that TOOL lists, with no model."""
    with reporting() as report:
        from langchain_composio_skills.cli.work import collect_list

        collect_list(report, **options)


@main.command()
@click.option("--since", metavar="DATE", callback=point_in_time, help="Only writes from this date or time on.")
@click.option("--happened", metavar="ID", multiple=True, help="Record that an unknown write took effect.")
@click.option("--did-not-happen", metavar="ID", multiple=True, help="Record that it did not, so it may be sent again.")
@click.option("--revoke", metavar="ID", multiple=True, help="End a standing approval.")
@_whose
@_db
@_rehearsals
@_json
def history(as_json: bool, **options: Any) -> None:
    """List a user's writes and standing approvals."""
    with reporting(as_json=as_json) as report:
        from langchain_composio_skills.cli.records import show_history

        show_history(report, **options)


@main.command()
@click.option("--yes", is_flag=True, help="Do not ask first.")
@_whose
@_db
@_rehearsals
def forget(**options: Any) -> None:
    """Delete a user's threads, history and standing approvals."""
    with reporting() as report:
        from langchain_composio_skills.cli.records import forget_user

        forget_user(report, **options)
