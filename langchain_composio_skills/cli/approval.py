"""Shows a write and takes a person's decision on it.

The interrupt's description cuts long values and samples a bulk call, so whatever it leaves out is added here.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

from rich.console import Group
from rich.panel import Panel

from langchain_composio_skills.cli.progress import count
from langchain_composio_skills.cli.terminal import Terminal, as_json, one_line, styled
from langchain_composio_skills.files.attachments import with_names
from langchain_composio_skills.schemas import ArgumentError, compile_schema
from langchain_composio_skills.text import Json


@dataclass(frozen=True)
class Write:
    tool: str
    description: str
    requests: list[Json]
    schema: Any
    """None for a bulk call, which cannot be edited."""
    collect: str | None = None
    """The argument that holds a bulk call's rows, if each request has several."""

    @property
    def rows(self) -> list[Any]:
        return [row for request in self.requests for row in request[self.collect]] if self.collect else self.requests


def writes(question: Json) -> list[Write]:
    return [
        Write(
            action["name"],
            action["description"],
            action.get("requests", [action["args"]]),
            config.get("args_schema"),
            action.get("collect"),
        )
        for action, config in zip(question["action_requests"], question["review_configs"], strict=True)
    ]


def argument_lines(arguments: Json) -> list[str]:
    return [f"  {name}: {as_json(value)}" for name, value in arguments.items()]


def show_panel(terminal: Terminal, title: str, heading: str, lines: list[str]) -> None:
    body = Group(styled((heading, "bold")), *map(styled, lines))
    terminal.console.print(Panel(body, title=styled(title), title_align="left", border_style="yellow", expand=False))


def show(terminal: Terminal, write: Write) -> None:
    heading, *lines = write.description.split("\n")
    first, *others = write.requests
    shared = {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}
    if cut := [line for line in argument_lines(with_names(shared)) if line not in lines]:
        lines += ["In every request, in full:" if others else "In full:", *cut]
    if others:
        lines.append(f'That is a sample. "show" lists all {count(len(write.requests), "request")} in full.')
    show_panel(terminal, "Approve this write?", heading, lines)


def decide(terminal: Terminal, write: Write) -> Json:
    """An edit is shown in its turn, and is sent only once that is approved."""
    current, left_out = write, list[int]()
    choices = ("approve", "edit", "reject") if write.schema else ("approve", "show", "leave out", "reject")
    while True:
        show(terminal, current)
        if left_out:
            terminal.line((f"Rows left out: {', '.join(map(str, left_out))}", "yellow"))
        match terminal.choose(*choices):
            case "approve" if current.requests == write.requests:
                return {"type": "approve", **({"leave_out": left_out} if left_out else {})}
            case "approve":
                return {"type": "edit", "edited_action": {"args": current.requests[0]}}
            case "reject":
                message = terminal.read("What should it do instead? (Enter: nothing)").strip()
                return {"type": "reject", "message": message or None}
            case "edit":
                current = _edit(terminal, current)
            case "leave out":
                left_out = _leave_out(terminal, write)
            case "show":
                for number, request in enumerate(write.requests, 1):
                    terminal.line((f"Request {number}: ", "bold"), as_json(request))


def _leave_out(terminal: Terminal, write: Write) -> list[int]:
    rows = write.rows
    for number, row in enumerate(rows, 1):
        terminal.line((f"Row {number}: ", "bold"), as_json(row))
    while True:
        typed = re.findall(r"[^\s,]+", terminal.read("Rows to leave out, as in 2, 5 (Enter: none)"))
        if set(typed) <= set(map(str, range(1, len(rows) + 1))):
            return sorted(set(map(int, typed)))
        terminal.line((f"Give row numbers from 1 to {len(rows)}.", "red"))


def _edit(terminal: Terminal, write: Write) -> Write:
    schema, arguments = compile_schema(write.schema), with_names(write.requests[0])
    if not (name := terminal.read(f"Argument to change or add ({', '.join(arguments)})").strip()):
        return write
    declared = schema.json_schema.get("properties", {}).get(name, {}).get("type")
    is_text = isinstance(arguments.pop(name, None), str) or declared == "string"
    value = terminal.read_value(f"New value{'' if is_text else ', as JSON'} (Enter: remove it)", text=is_text)
    try:
        arguments = schema.check(arguments if value is None else {**with_names(write.requests[0]), name: value})
    except ArgumentError as error:
        terminal.line((f"Not changed: {one_line(error)}", "red"))
        return write
    # A file that keeps its name goes back as it was shown, so that it is still the same bytes.
    arguments |= {
        key: old for key, old in write.requests[0].items() if key in arguments and with_names(old) == arguments[key]
    }
    heading = write.description.partition("\n")[0]
    return replace(write, requests=[arguments], description="\n".join([heading, *argument_lines(arguments)]))
