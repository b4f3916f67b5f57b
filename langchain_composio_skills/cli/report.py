"""How a command ends: its result on standard output, its exit code, and one line for an error."""

import json
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import click

from langchain_composio_skills.cli.terminal import Terminal, as_json, discard, one_line, prose
from langchain_composio_skills.errors import SetupError

if TYPE_CHECKING:
    from langchain_composio_skills.cli.driver import Halt

# Click has 2, for a wrong command line.
EXIT_CODES = {
    "completed": 0,
    "error": 1,
    "partial": 3,
    "failed": 4,
    "needs_connection": 5,
    "needs_approval": 6,
    "needs_input": 7,
    "interrupted": 130,
}
_LONGEST_ERROR = 600


class Report:
    def __init__(self, terminal: Terminal, as_json: bool) -> None:
        self.terminal, self.as_json = terminal, as_json
        self.fields: dict[str, Any] = {}
        """Added to the JSON, however the command ends. `resume` is also shown, as the command that goes on."""

    def result(self, halt: "Halt") -> NoReturn:
        reason = None if halt.question else halt.state.get("skill_reason")
        if not halt.question:
            self.fields.pop("resume", None)
        for call in halt.state.get("skill_calls", ()):
            if call["outcome"] == "previewed":
                self.terminal.line(("Would send ", "yellow"), (call["tool"], "bold"), f" {as_json(call['arguments'])}")
        if halt.answer and not self.as_json:
            _print(prose(halt.answer))
        if halt.question:
            self.terminal.line(("Paused: the question above has no answer yet.", "yellow"))
        elif reason and halt.status not in ("needs_input", "needs_connection"):  # their answers say it all
            self.terminal.line((one_line(reason), "yellow"))
        self.fields |= {"answer": halt.answer, "question": halt.question, **halt.record}
        self.exit(halt.status, reason)

    def exit(self, status: str, reason: str | None = None) -> NoReturn:
        if "resume" in self.fields:
            self.terminal.line("To resume: ", (self.fields["resume"], "bold"))
        if self.as_json:
            _print(json.dumps({"skill_status": status, "skill_reason": reason, **self.fields}, default=str))
        sys.exit(EXIT_CODES[status])


@contextmanager
def reporting(*, as_json: bool = False, stderr: bool = True) -> Iterator[Report]:
    """Turn whatever a command raises or logs into a line."""
    report = Report(Terminal(stderr=stderr), as_json)
    handler = _Lines(report.terminal)
    logging.root.addHandler(handler)
    try:
        yield report
    except (click.ClickException, BrokenPipeError):
        raise
    except KeyboardInterrupt:
        report.terminal.line(("Interrupted.", "yellow"))
        report.exit("interrupted")
    except Exception as error:
        if os.environ.get("COMPOSIO_SKILLS_TRACEBACK"):
            click.echo(prose(traceback.format_exc()), err=True)
        reason = _explain(error)
        Terminal().line(("Error: ", "bold red"), reason)
        report.exit("error", reason)
    finally:
        logging.root.removeHandler(handler)


def _print(text: str) -> None:
    """The exit code must tell how the task went even if nobody reads its result, or a retry would do it again."""
    try:
        click.echo(text)
    except OSError as error:
        discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            Terminal().line(("Warning: ", "yellow"), f"The result could not be written ({one_line(error)}).")


def _explain(error: Exception) -> str:
    if isinstance(error, SetupError):
        return one_line(error)
    url = getattr(getattr(error, "request", None), "url", None)
    where = f" (from {url.netloc.decode()})" if url is not None and hasattr(url, "netloc") else ""
    return one_line(f"{type(error).__name__}{where}: {error}")[:_LONGEST_ERROR]


class _Lines(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__(logging.WARNING)
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        self._terminal.line(("Warning: ", "yellow"), one_line(record.getMessage()))
