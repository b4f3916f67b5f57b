"""What the commands do. `plan` and `collect` change nothing in an app and keep no thread.

`run` and `replay` begin a task, follow one up, or go on with a run that paused or was killed.
"""

import itertools
import os
import shlex
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, StateSnapshot

from langchain_composio_skills.cli.database import open_database, thread_id_of
from langchain_composio_skills.cli.driver import FAKE_USER, Display, Driver, Halt
from langchain_composio_skills.cli.questions import is_sign_in
from langchain_composio_skills.cli.report import Report
from langchain_composio_skills.cli.terminal import Terminal, one_line
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.files import encode
from langchain_composio_skills.graph import Agent, create_skill_agent
from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.recipes.drafting import make_recipe
from langchain_composio_skills.recipes.recipe import Recipe, bind
from langchain_composio_skills.templates import create_collector, create_planner, create_replay
from langchain_composio_skills.text import Json, counted


def show_plan(report: Report, task: str, model: str | None, user: str | None, fake: bool) -> None:
    planner = create_planner(model, composio=_composio_for(report.terminal, fake), user_id=user_for(user, fake))
    halt = Driver(planner, Display(report.terminal, plans=False)).run({"messages": [("user", task)]})
    report.fields["skill_missing_connections"] = halt.state.get("skill_missing_connections", [])
    report.result(halt)


def collect_list(report: Report, tool: str, arguments: Json, out: Path, user: str | None, fake: bool) -> None:
    terminal = report.terminal
    collector = create_collector(
        composio=_composio_for(terminal, fake),
        user_id=user_for(user, fake),
        checkpointer=InMemorySaver() if terminal.attended else None,
    )
    halt = Driver(collector, Display(terminal)).run({"tool": tool, "arguments": arguments})
    result: Json = next(iter(halt.state.get("skill_results", {}).values()), {})
    items = result.get("items", [result["data"]] if result else [])
    stop_reason = result.get("stop_reason") or ""

    if halt.status == "completed" and stop_reason in ("", "enough"):
        write_items(out, items)
        terminal.line((f"Wrote {counted(len(items), 'item')} to {out}.", "green"))
        report.exit("completed")

    reason = one_line(halt.state.get("skill_reason") or STOP_REASONS.get(stop_reason, "A question was left open."))
    if not items:
        terminal.line(("Nothing was written. ", "bold red"), reason)
        report.exit(halt.status if halt.status.startswith("needs_") else "failed")
    target = _unused(out)
    write_items(target, items)
    kept = "" if target == out else f", and left {out} as it was"
    terminal.line(("INCOMPLETE. ", "bold red"), f"Wrote {counted(len(items), 'item')} to {target}{kept}. {reason}")
    report.exit("partial")


def write_items(path: Path, items: list[Any]) -> None:
    """The file is replaced whole or not at all."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".composio-skills-") as folder:
        draft = Path(folder, "export")
        draft.write_bytes(encode(items, path.suffix))
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _unused(path: Path) -> Path:
    """Where an incomplete export goes, so that it takes no file's place."""
    marks = itertools.chain(["", ".partial"], (f".partial{number}" for number in itertools.count(2)))
    return next(name for mark in marks if not (name := path.with_stem(path.stem + mark)).exists())


@dataclass(frozen=True)
class ThreadOptions:
    model: str | None
    user: str | None
    writes: Literal["ask", "allow", "deny"]
    preview: bool
    files: Path | None
    timezone: str | None
    thread: str | None
    answer: Json | None
    db: Path | None
    fake: bool


def run_task(report: Report, options: ThreadOptions, task: str | None, save: Path | None) -> None:
    command = ["run", *(["--save", str(save.resolve())] if save else [])]
    build = partial(create_skill_agent, options.model)
    with on_thread(report, options, build, command, may_begin=bool(task)) as (driver, snapshot):
        asked = [message.text for message in snapshot.values.get("messages", ()) if message.type == "human"]
        # The same command again means "go on". Taken as a new task, it would make the finished writes a second time.
        if task and not (snapshot.tasks and asked[-1:] == [task]):
            if snapshot.tasks:
                report.terminal.line(("The thread's unfinished task is abandoned for this one.", "yellow"))
            halt = driver.run({"messages": [("user", task)]})
        else:
            halt = go_on(driver, snapshot, options.answer, "Give a new task to follow it up.")
    if save and not halt.question:
        _save(report, options, halt, save)
    report.result(halt)


@contextmanager
def on_thread(
    report: Report, options: ThreadOptions, build: Callable[..., Agent], command: list[str], *, may_begin: bool
) -> Iterator[tuple[Driver, StateSnapshot]]:
    """Open the thread, as its owner, on the graph that `build` makes. `command` begins the line that resumes it."""
    composio = _composio_for(report.terminal, options.fake)
    name = options.thread or uuid.uuid4().hex[:8]
    thread_id = thread_id_of(name, options.fake)
    with open_database(options.db, options.fake) as database, database.holding(thread_id):
        if not may_begin and not database.has_thread(thread_id):
            raise SetupError(f'There is no thread "{name}". Give a task, or the --db and --fake that it began with.')
        owner = database.owner(thread_id)
        user = user_for(options.user or owner, options.fake)
        if owner not in (None, user):
            raise SetupError(f'The thread "{name}" belongs to another user. Choose another --thread.')
        graph = build(
            composio=composio,
            user_id=user,
            writes="preview" if options.preview else options.writes,
            files=options.files,
            timezone=options.timezone,
            checkpointer=database.saver,
            store=database.store,
        )
        snapshot = graph.get_state({"configurable": {"thread_id": thread_id}})
        if options.answer is not None and not snapshot.interrupts:
            raise SetupError(f'The thread "{name}" has no open question. Leave out --answer.')
        report.fields |= {"thread": name, "resume": _resume_command(command, options, name, user, report.as_json)}
        report.terminal.line((f"Thread {name}", "dim"))
        yield Driver(graph, Display(report.terminal), thread_id), snapshot


def go_on(driver: Driver, snapshot: StateSnapshot, answer: Json | None, if_ended: str) -> Halt:
    if snapshot.interrupts:
        pause = snapshot.interrupts[0]
        if answer is None and is_sign_in(pause.value):
            answer = {"action": "accept"}  # checks whether they have signed in since, and renews an expired link
        if answer is not None:
            return driver.run(Command(resume={pause.id: answer}))
    if snapshot.tasks:
        return driver.run(None)
    driver.display.terminal.line((f"This thread's task has ended, as follows. {if_ended}", "dim"))
    return Halt(snapshot.values)


def _save(report: Report, options: ThreadOptions, halt: Halt, path: Path) -> None:
    if halt.status != "completed":
        report.terminal.line(("No recipe was saved, since the task was not completed.", "yellow"))
        return
    try:
        make_recipe(options.model, halt.state, timezone=options.timezone).save(path)
    except Exception as error:  # the command that resumes the thread tries this again, and repeats no write
        raise SetupError(f"The task was done, so do not run it anew. But no recipe was saved: {error}") from error
    report.fields["recipe"] = str(path)
    report.terminal.line((f"Saved the recipe. Read it, then: composio-skills replay {shlex.quote(str(path))}", "green"))


def _resume_command(command: list[str], options: ThreadOptions, thread: str, user: str, as_json: bool) -> str:
    values = {
        "--thread": thread,
        "--model": options.model,
        "--user": user,
        "--writes": options.writes != "ask" and options.writes,
        "--files": options.files,
        "--timezone": options.timezone,
        "--db": options.db and options.db.expanduser().resolve(),
    }
    flags = {"--preview": options.preview, "--fake": options.fake, "--json": as_json}
    words = [word for option, value in values.items() if value for word in (option, str(value))]
    return shlex.join(["composio-skills", *command, *words, *(flag for flag, is_set in flags.items() if is_set)])


def replay_recipe(report: Report, options: ThreadOptions, file: Path, inputs: dict[str, str], baseline: bool) -> None:
    recipe = Recipe.load(file)
    values = bind(recipe.inputs, inputs)
    command = ["replay", str(file.resolve()), *(f"--set={name}={value}" for name, value in inputs.items())]
    command += ["--baseline"] * baseline
    given = {"inputs": values, "baseline": baseline}
    build = partial(create_replay, recipe, options.model)
    with on_thread(report, options, build, command, may_begin=True) as (driver, snapshot):
        if "skill_ledger" not in snapshot.values:
            halt = driver.run(given)
        else:
            asked = recipe.name, values, baseline
            begun = next(iter(snapshot.values["skill_ledger"].get("replays", {}).values()), None)
            if not begun or (begun["recipe"]["name"], begun["inputs"], begun.get("baseline", False)) != asked:
                del report.fields["resume"]
                raise SetupError(f'The thread "{options.thread}" has another task or inputs. Choose another --thread.')
            if snapshot.tasks or snapshot.values["skill_status"] == "completed":
                halt = go_on(driver, snapshot, options.answer, "Another --thread runs it anew.")
            else:
                report.terminal.line(("This thread's run fell short, so it is tried again from what it wrote.", "dim"))
                halt = replace(driver, is_retry=True).run(given)
    report.result(halt)


def _composio_for(terminal: Terminal, fake: bool) -> Any:
    """The `composio=` option: the fake's client, or None for one built from the environment."""
    if fake:
        from langchain_composio_skills.testing import FakeComposio

        terminal.line(("The apps are fakes, which start afresh with each command.", "dim"))
        return FakeComposio().client()
    if not os.environ.get("COMPOSIO_API_KEY"):
        raise SetupError("No Composio API key. Set COMPOSIO_API_KEY, or add --fake to try the fake apps.")
    return None


def user_for(user: str | None, fake: bool) -> str:
    if user and user.strip():
        return user
    if fake:
        return FAKE_USER
    raise SetupError("No user. Pass --user ID: the id under which Composio keeps that person's connections.")
