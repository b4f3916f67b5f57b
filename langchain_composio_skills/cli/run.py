"""`run`: a new task, a follow-up, or the rest of a run that paused or was killed."""

import shlex
import uuid
from dataclasses import dataclass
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
from langchain_composio_skills.graph import create_skill_agent
from langchain_composio_skills.state import thread_owner
from langchain_composio_skills.text import Json


@dataclass(frozen=True)
class Request:
    task: str | None
    model: str
    user: str | None
    writes: Literal["ask", "allow", "deny"]
    files: Path | None
    thread: str | None
    answer: Json | None
    db: Path | None
    fake: bool


def run_task(report: Report, request: Request) -> None:
    composio = source.composio(report.terminal, request.fake)
    name = request.thread or uuid.uuid4().hex[:8]
    thread_id = f"{'fake' if request.fake else 'live'}:{name}"  # a rehearsal is never resumed on the real apps
    with open_thread(request.db, thread_id) as (saver, store):
        saved = saver.get({"configurable": {"thread_id": thread_id}})
        if not saved and not request.task:
            raise SetupError(f'There is no thread "{name}". Give a task, or the --db and --fake that it began with.')
        owner = thread_owner(saved["channel_values"]) if saved else None
        user = source.user_id(request.user or owner, request.fake)
        if owner not in (None, user):
            raise SetupError(f'The thread "{name}" belongs to another user. Choose another --thread.')
        agent = create_skill_agent(
            request.model,
            composio=composio,
            user_id=user,
            writes=request.writes,
            files=request.files,
            checkpointer=saver,
            store=store,
        )
        snapshot = agent.get_state({"configurable": {"thread_id": thread_id}})
        if request.answer is not None and not snapshot.interrupts:
            raise SetupError(f'The thread "{name}" has no open question. Leave out --answer.')
        report.fields |= {"thread": name, "resume": _resume_command(request, name, user, report.as_json)}
        report.terminal.line((f"Thread {name}", "dim"))
        halt = _go(Driver(agent, Display(report.terminal), thread_id), snapshot, request)
    report.result(halt)


def _go(driver: Driver, snapshot: StateSnapshot, request: Request) -> Halt:
    asked = [message.text for message in snapshot.values.get("messages", ()) if message.type == "human"]
    # The same command again means "go on". Taken as a new task, it would make the finished writes a second time.
    if request.task and not (snapshot.tasks and asked[-1:] == [request.task]):
        if snapshot.tasks:
            driver.display.terminal.line(("The thread's unfinished task is abandoned for this one.", "yellow"))
        return driver.run({"messages": [("user", request.task)]})
    if snapshot.interrupts:
        halt, answer = Halt(snapshot.values, snapshot.interrupts[0].value, snapshot.interrupts[0].id), request.answer
        if answer is None and is_sign_in(snapshot.interrupts[0].value):
            answer = {"action": "accept"}  # checks whether they have signed in since, and renews an expired link
        if answer is not None:
            return driver.settle(driver.resume(halt, answer))
    if snapshot.tasks:
        return driver.run(None)
    driver.display.terminal.line(("This thread's task has ended, as follows. Give a new task to follow it up.", "dim"))
    return Halt(snapshot.values)


def _resume_command(request: Request, thread: str, user: str, as_json: bool) -> str:
    words = ["composio-skills", "run", "--thread", thread, "--model", request.model, "--user", user]
    words += ["--writes", request.writes] if request.writes != "ask" else []
    words += ["--files", str(request.files)] if request.files else []
    words += ["--db", str(request.db.expanduser().resolve())] if request.db else []
    return shlex.join([*words, *(["--fake"] if request.fake else []), *(["--json"] if as_json else [])])
