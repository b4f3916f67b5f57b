"""`run`: a new task, a follow-up, or the rest of a run that paused or was killed. `replay` shares its threads."""

import shlex
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from langgraph.types import StateSnapshot

from langchain_composio_skills.cli import source
from langchain_composio_skills.cli.database import open_thread
from langchain_composio_skills.cli.driver import Driver, Halt
from langchain_composio_skills.cli.progress import Display
from langchain_composio_skills.cli.questions import is_sign_in
from langchain_composio_skills.cli.report import Report
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.graph import Agent, create_skill_agent
from langchain_composio_skills.recipes.drafting import make_recipe
from langchain_composio_skills.state import thread_owner
from langchain_composio_skills.text import Json


@dataclass(frozen=True)
class Request:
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


def run_task(report: Report, request: Request, task: str | None, save: Path | None) -> None:
    command = ["run", *(["--save", str(save.resolve())] if save else [])]
    build = partial(create_skill_agent, request.model)
    with on_thread(report, request, build, command, may_begin=bool(task)) as (driver, snapshot):
        asked = [message.text for message in snapshot.values.get("messages", ()) if message.type == "human"]
        # The same command again means "go on". Taken as a new task, it would make the finished writes a second time.
        if task and not (snapshot.tasks and asked[-1:] == [task]):
            if snapshot.tasks:
                report.terminal.line(("The thread's unfinished task is abandoned for this one.", "yellow"))
            halt = driver.run({"messages": [("user", task)]})
        else:
            halt = go_on(driver, snapshot, request.answer, "Give a new task to follow it up.")
    if save and not halt.question:
        _save(report, request, halt, save)
    report.result(halt)


@contextmanager
def on_thread(
    report: Report, request: Request, build: Callable[..., Agent], command: list[str], *, may_begin: bool
) -> Iterator[tuple[Driver, StateSnapshot]]:
    """Open the thread, as its owner, on the graph that `build` makes. `command` begins the line that resumes it."""
    composio = source.composio(report.terminal, request.fake)
    name = request.thread or uuid.uuid4().hex[:8]
    thread_id = f"{'fake' if request.fake else 'live'}:{name}"  # a rehearsal is never resumed on the real apps
    with open_thread(request.db, thread_id) as (saver, store):
        saved = saver.get({"configurable": {"thread_id": thread_id}})
        if not saved and not may_begin:
            raise SetupError(f'There is no thread "{name}". Give a task, or the --db and --fake that it began with.')
        owner = thread_owner(saved["channel_values"]) if saved else None
        user = source.user_id(request.user or owner, request.fake)
        if owner not in (None, user):
            raise SetupError(f'The thread "{name}" belongs to another user. Choose another --thread.')
        graph = build(
            composio=composio,
            user_id=user,
            writes="preview" if request.preview else request.writes,
            files=request.files,
            timezone=request.timezone,
            checkpointer=saver,
            store=store,
        )
        snapshot = graph.get_state({"configurable": {"thread_id": thread_id}})
        if request.answer is not None and not snapshot.interrupts:
            raise SetupError(f'The thread "{name}" has no open question. Leave out --answer.')
        report.fields |= {"thread": name, "resume": _resume_command(command, request, name, user, report.as_json)}
        report.terminal.line((f"Thread {name}", "dim"))
        yield Driver(graph, Display(report.terminal), thread_id), snapshot


def go_on(driver: Driver, snapshot: StateSnapshot, answer: Json | None, if_ended: str) -> Halt:
    if snapshot.interrupts:
        halt = Halt(snapshot.values, snapshot.interrupts[0].value, snapshot.interrupts[0].id)
        if answer is None and is_sign_in(snapshot.interrupts[0].value):
            answer = {"action": "accept"}  # checks whether they have signed in since, and renews an expired link
        if answer is not None:
            return driver.settle(driver.resume(halt, answer))
    if snapshot.tasks:
        return driver.run(None)
    driver.display.terminal.line((f"This thread's task has ended, as follows. {if_ended}", "dim"))
    return Halt(snapshot.values)


def _save(report: Report, request: Request, halt: Halt, path: Path) -> None:
    if halt.status != "completed":
        report.terminal.line(("No recipe was saved, since the task was not completed.", "yellow"))
        return
    try:
        make_recipe(request.model, halt.state, timezone=request.timezone).save(path)
    except Exception as error:  # the command that resumes the thread tries this again, and repeats no write
        raise SetupError(f"The task was done, so do not run it anew. But no recipe was saved: {error}") from error
    report.fields["recipe"] = str(path)
    report.terminal.line((f"Saved the recipe. Read it, then: composio-skills replay {shlex.quote(str(path))}", "green"))


def _resume_command(command: list[str], request: Request, thread: str, user: str, as_json: bool) -> str:
    values = {
        "--thread": thread,
        "--model": request.model,
        "--user": user,
        "--writes": request.writes != "ask" and request.writes,
        "--files": request.files,
        "--timezone": request.timezone,
        "--db": request.db and request.db.expanduser().resolve(),
    }
    flags = {"--preview": request.preview, "--fake": request.fake, "--json": as_json}
    words = [word for option, value in values.items() if value for word in (option, str(value))]
    return shlex.join(["composio-skills", *command, *words, *(flag for flag, is_set in flags.items() if is_set)])
