"""Shows a write and takes a person's decision on it.

The interrupt's description cuts long values and samples a bulk call, so whatever it leaves out is added here.
"""

from dataclasses import dataclass, replace
from typing import Any

from rich.console import Group
from rich.panel import Panel

from langchain_composio_skills.cli.progress import count
from langchain_composio_skills.cli.terminal import Terminal, as_json, one_line, styled
from langchain_composio_skills.schemas import ArgumentError, compile_schema
from langchain_composio_skills.text import Json


@dataclass(frozen=True)
class Write:
    tool: str
    description: str
    requests: list[Json]
    schema: Any
    """None for a bulk call, which cannot be edited."""


def writes(question: Json) -> list[Write]:
    return [
        Write(
            action["name"], action["description"], action.get("requests", [action["args"]]), config.get("args_schema")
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
    if cut := [line for line in argument_lines(shared) if line not in lines]:
        lines += ["In every request, in full:" if others else "In full:", *cut]
    if others:
        lines.append(f'That is a sample. "show" lists all {count(len(write.requests), "request")} in full.')
    show_panel(terminal, "Approve this write?", heading, lines)


def decide(terminal: Terminal, write: Write) -> Json:
    """An edit is shown in its turn, and is sent only once that is approved."""
    current = write
    while True:
        show(terminal, current)
        match terminal.choose("approve", "edit" if write.schema else "show", "reject"):
            case "approve" if current.requests == write.requests:
                return {"type": "approve"}
            case "approve":
                return {"type": "edit", "edited_action": {"args": current.requests[0]}}
            case "reject":
                message = terminal.read("What should it do instead? (Enter: nothing)").strip()
                return {"type": "reject", "message": message or None}
            case "edit":
                current = _edit(terminal, current)
            case "show":
                for number, request in enumerate(write.requests, 1):
                    terminal.line((f"Request {number}: ", "bold"), as_json(request))


def _edit(terminal: Terminal, write: Write) -> Write:
    schema, arguments = compile_schema(write.schema), dict(write.requests[0])
    if not (name := terminal.read(f"Argument to change or add ({', '.join(arguments)})").strip()):
        return write
    declared = schema.json_schema.get("properties", {}).get(name, {}).get("type")
    is_text = isinstance(arguments.pop(name, None), str) or declared == "string"
    value = terminal.read_value(f"New value{'' if is_text else ', as JSON'} (Enter: remove it)", text=is_text)
    try:
        arguments = schema.check(arguments if value is None else {**write.requests[0], name: value})
    except ArgumentError as error:
        terminal.line((f"Not changed: {one_line(error)}", "red"))
        return write
    heading = write.description.partition("\n")[0]
    return replace(write, requests=[arguments], description="\n".join([heading, *argument_lines(arguments)]))
