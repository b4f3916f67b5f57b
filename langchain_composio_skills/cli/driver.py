"""Runs a graph for a command, with its progress shown, and through its pauses."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langgraph.errors import is_invalid_resume
from langgraph.types import Command
from pydantic import ValidationError
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from langchain_composio_skills.cli import questions
from langchain_composio_skills.cli.terminal import Terminal, one_line, visible
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.graph import Agent
from langchain_composio_skills.nodes.protocol import RETRY
from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.state import RECORD
from langchain_composio_skills.text import Json, brief, counted

FAKE_USER = "demo"
_ARGUMENTS_SHOWN = 160


class _Refused(SetupError):
    """The graph did not take an answer. A person is asked again; for `--answer` it is the command's error."""


class Display:
    """A line for each thing that happened, and a bar for what is happening."""

    def __init__(self, terminal: Terminal, *, plans: bool = True) -> None:
        self.terminal, self._plans = terminal, plans
        self._faults: set[tuple[str, str]] = set()
        self._bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TimeElapsedColumn(),
            console=terminal.console,
            transient=True,
            redirect_stdout=False,
            disable=not terminal.console.is_interactive,
        )
        self._task = self._bar.add_task("Working", total=None)

    @contextmanager
    def working(self) -> Iterator[None]:
        handler = signal.signal(signal.SIGINT, self._interrupt)
        try:
            self._bar.start()
            yield
        finally:
            self._bar.live.stop()
            signal.signal(signal.SIGINT, handler)

    def _interrupt(self, *_: object) -> None:
        """LangGraph waits for the running step, which keeps a write's outcome known but can look like a hang."""
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self._bar.live.stop()
        self.terminal.line(("Stopping after this step. Ctrl-C again stops at once.", "yellow"))
        raise KeyboardInterrupt

    def event(self, event: Json) -> None:
        match event["type"]:
            case "search":
                verb = "Searched again, for tools only: " if event["strategy"] == "tool_search" else "Searched: "
                self.terminal.item(("●", "cyan"), (verb, "bold"), event["use_case"])
            case "plan" if self._plans:
                self._plan(event)
            case "call_started":
                shown = f" {brief(event['arguments'], _ARGUMENTS_SHOWN)}" if event["arguments"] else ""
                self.terminal.item(("→", "cyan"), (event["tool"], "bold"), (shown, "dim"))
            case "page":
                doing = f"{event['tool']}: page {event['page']:,}, {counted(event['items'], 'item')}"
                self._bar.update(self._task, description=visible(doing))
            case "judged":
                self._bar.update(
                    self._task, description=f"Judged {event['judged']:,} of {counted(event['rows'], 'row')}"
                )
            case "call_finished":
                self._bar.update(self._task, description="Working")
                self._finished(event)

    def searches(self, searches: list[Json]) -> None:
        """Say, once, why a search's result was not used."""
        for search in searches:
            if search["error"] and (fault := (search["use_case"], search["error"])) not in self._faults:
                self._faults.add(fault)
                self.terminal.item(("↻", "yellow"), ("No match: ", "bold yellow"), f"{fault[0]}: {one_line(fault[1])}")

    def _plan(self, plan: Json) -> None:
        kind = "Skill: " if plan["has_skill"] else "Tools: "
        self.terminal.item(("◆", "magenta"), (kind, "bold"), plan["use_case"])
        for number, step in enumerate(plan["steps"], 1):
            self.terminal.item((f"{number}.", "magenta"), one_line(step), indent=2)
        if not plan["steps"]:
            self.terminal.item(("-", "magenta"), ", ".join(plan["tools"]), indent=2)
        for pitfall in plan["pitfalls"]:
            self.terminal.item(("Pitfall:", "yellow"), (one_line(pitfall), "dim"), indent=2)

    def _finished(self, call: Json) -> None:
        mark, detail = ("✓", "green"), "done"
        if call["outcome"] == "previewed":
            mark, detail = ("○", "yellow"), "previewed, not sent"
        elif call["outcome"] != "ok":
            mark = ("?", "yellow") if call["outcome"] == "unknown" else ("✗", "red")
            detail = f"{call['outcome']}: {one_line(call['error'])}"
        elif call.get("requests") == 0:
            mark, detail = ("○", "yellow"), "no rows, so no call"
        elif call.get("repeat_of"):
            detail = "already done, not sent again"
        elif "items" in call:
            detail = f"{counted(call['items'], 'item')} in {counted(call['pages'], 'page')}"
            if call["stop_reason"] != "unconfirmed":  # most look-ups; the answer says so if it rests on one
                detail += f"; {'complete' if call['complete'] else STOP_REASONS[call['stop_reason']]}"
        self.terminal.item(mark, (call["tool"], "bold"), f" {detail}")


@dataclass(frozen=True)
class Halt:
    """Where a run stands: at its end, or at a question."""

    state: Json
    question: Json | None = None
    question_id: str = ""
    """An answer goes by the interrupt's id, so that it can reach no other question."""

    @property
    def status(self) -> str:
        if self.question:
            return "needs_connection" if questions.is_sign_in(self.question) else "needs_approval"
        return str(self.state["skill_status"])

    @property
    def answer(self) -> str | None:
        return None if self.question else str(self.state["messages"][-1].text)

    @property
    def record(self) -> Json:
        return {key: self.state[key] for key in (*RECORD, "skill_results") if key in self.state}


@dataclass(frozen=True)
class Driver:
    graph: Agent
    display: Display
    thread_id: str = "main"
    ask: Callable[[Terminal, Json], Json | None] = questions.ask
    is_retry: bool = False
    """An input is another attempt at the thread's last task."""

    def run(self, given: Json | Command[Any] | None) -> Halt:
        """Start on an input or an answer, or with None go on from the last checkpoint."""
        halt, terminal = self._advance(given), self.display.terminal
        while halt.question and (answer := self.ask(terminal, halt.question)) is not None:
            try:
                halt = self._advance(Command(resume={halt.question_id: answer}))
            except _Refused as refusal:
                terminal.line((one_line(refusal), "red"))
        return halt

    def _advance(self, given: Any) -> Halt:
        try:
            return self._stream(given)
        except ValidationError as error:
            if not is_invalid_resume(error):
                raise
            faults = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'answer'}: {e['msg']}" for e in error.errors())
            raise _Refused(f"The answer was refused, and the question is still open. {faults}") from None

    def _stream(self, given: Any) -> Halt:
        state: Json = {}
        pause = None
        stream: Any = self.graph.stream(
            given,
            {"configurable": {"thread_id": self.thread_id, RETRY: self.is_retry}},
            stream_mode=["custom", "updates", "values"],
            durability="sync" if self.graph.checkpointer else None,
        )
        with self.display.working():
            for mode, chunk in stream:
                if mode == "custom":
                    self.display.event(chunk)
                elif mode == "values":
                    state |= chunk
                elif "__interrupt__" in chunk:
                    pause = chunk["__interrupt__"][0]
                else:
                    for update in filter(None, chunk.values()):
                        self.display.searches(update.get("skill_searches", []))
        return Halt(state, pause.value, pause.id) if pause else Halt(state)
