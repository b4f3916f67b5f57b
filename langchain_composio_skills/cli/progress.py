"""Shows a run as it goes: a line for each thing that happened, and a bar for what is happening."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from langchain_composio_skills.cli.terminal import Terminal, as_json, one_line, visible
from langchain_composio_skills.paging import STOP_REASONS

Json = dict[str, Any]

_ARGUMENTS_SHOWN = 160


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Display:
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
                arguments = as_json(event["arguments"])
                arguments = arguments if len(arguments) <= _ARGUMENTS_SHOWN else f"{arguments[:_ARGUMENTS_SHOWN]}…"
                shown = f" {arguments}" if event["arguments"] else ""
                self.terminal.item(("→", "cyan"), (event["tool"], "bold"), (shown, "dim"))
            case "page":
                doing = f"{event['tool']}: page {event['page']:,}, {count(event['items'], 'item')}"
                self._bar.update(self._task, description=visible(doing))
            case "judged":
                self._bar.update(self._task, description=f"Judged {event['judged']:,} of {count(event['rows'], 'row')}")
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
            detail = f"{count(call['items'], 'item')} in {count(call['pages'], 'page')}"
            if call["stop_reason"] != "unconfirmed":  # most look-ups; the answer says so if it rests on one
                detail += f"; {'complete' if call['complete'] else STOP_REASONS[call['stop_reason']]}"
        self.terminal.item(mark, (call["tool"], "bold"), f" {detail}")
