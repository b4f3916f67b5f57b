"""Puts the graph's interrupts to a person. No prompt has a default, and leaving one gives no answer.

An approval's description cuts long values and samples a bulk call, so whatever it leaves out is added here.
"""

import re

from jsonschema import Draft202012Validator
from pydantic import ValidationError

from langchain_composio_skills.cli.terminal import Terminal, as_json, one_line
from langchain_composio_skills.engine.answers import Always, choices
from langchain_composio_skills.files import with_names
from langchain_composio_skills.schemas import ArgumentError, compile_schema
from langchain_composio_skills.text import Json, counted
from langchain_composio_skills.writes.grants import fixed_part


def is_sign_in(question: Json) -> bool:
    return question.get("type") == "connection_required"


def show(terminal: Terminal, question: Json) -> None:
    match question.get("type"):
        case "connection_required":
            for link in question["connections"]:
                terminal.line(("● ", "yellow"), (f"Sign in to {link['toolkit']}: ", "bold"), (link["url"], "underline"))
        case "input_required":
            lines = [one_line(request.get("message", "")) for request in question["requests"].values()]
            terminal.panel("Composio asks", "yellow", question["tool"], lines)
        case "outcome_unknown":
            lines = ["This was sent, and may or may not have taken effect. Check in the app."]
            lines += _argument_lines(question["arguments"])
            if "next_arguments" in question:
                lines += ["The model now wants to send:", *_argument_lines(question["next_arguments"])]
            terminal.panel("Send again?", "yellow", question["tool"], lines)
        case _:
            for write in question["action_requests"]:
                _show_write(terminal, write)


def ask(terminal: Terminal, question: Json) -> Json | None:
    """The value to resume with, or None if nobody gave one."""
    if not terminal.attended:
        show(terminal, question)
        return None
    try:
        return _answer(terminal, question)
    except (EOFError, KeyboardInterrupt):
        terminal.line()
        return None


def _answer(terminal: Terminal, question: Json) -> Json:
    if "action_requests" in question:
        writes = zip(question["action_requests"], question["review_configs"], strict=True)
        return {"decisions": [_decide(terminal, write, config.get("args_schema")) for write, config in writes]}
    if question["type"] == "input_required":
        responses = {}
        for id_, request in question["requests"].items():
            show(terminal, {**question, "requests": {id_: request}})
            responses[id_] = _respond(terminal, request.get("requested_schema") or {})
        return {"responses": responses}
    show(terminal, question)
    if is_sign_in(question):
        return {"action": "accept" if terminal.choose("signed in", "decline") == "signed in" else "decline"}
    return {"action": terminal.choose("resend", "skip", "happened")}


def _respond(terminal: Terminal, form: Json) -> Json:
    if terminal.choose("accept", "decline") == "decline":
        return {"action": "decline"}
    required, fields = form.get("required", ()), form.get("properties", {})
    content = {name: _fill(terminal, name, field, name in required) for name, field in fields.items()}
    return {"action": "accept", "content": {name: value for name, value in content.items() if value is not None}}


def _fill(terminal: Terminal, name: str, field: Json, required: bool) -> object:
    kind = field.get("type", "string")
    offered = choices(field)
    takes = " / ".join(map(as_json, offered)) or {"boolean": "true / false"}.get(str(kind))
    hints = [field.get("description"), takes or kind, None if required else "optional"]
    prompt = f"{field.get('title', name)} ({'; '.join(str(hint) for hint in hints if hint)})"
    rule = {"enum": offered} if offered else field  # an enum's error lists the choices, and a oneOf's does not
    while True:
        value = terminal.read_value(prompt, text=kind == "string")
        if value is None and not required:
            return None
        error = next(Draft202012Validator(rule).iter_errors(value), None)
        if value is not None and error is None:
            return value
        terminal.line((error.message if error and value is not None else "This one is required.", "red"))


def _requests(write: Json) -> list[Json]:
    return list(write.get("requests", [write["args"]]))


def _argument_lines(arguments: Json) -> list[str]:
    return [f"  {name}: {as_json(value)}" for name, value in arguments.items()]


def _show_write(terminal: Terminal, write: Json) -> None:
    heading, *lines = write["description"].split("\n")
    first, *others = requests = _requests(write)
    shared = {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}
    if cut := [line for line in _argument_lines(with_names(shared)) if line not in lines]:
        lines += ["In every request, in full:" if others else "In full:", *cut]
    if others:
        lines.append(f'That is a sample. "show" lists all {counted(len(requests), "request")} in full.')
    terminal.panel("Approve this write?", "yellow", heading, lines)


def _decide(terminal: Terminal, write: Json, schema: Json | None) -> Json:
    """An edit is shown in its turn, and is sent only once that is approved. A bulk call has no schema to edit by."""
    current, left_out = write, list[int]()
    choices = ("approve", "always", *(("edit",) if schema else ("show", "leave out")), "reject")
    while True:
        _show_write(terminal, current)
        if left_out:
            terminal.line((f"Rows left out: {', '.join(map(str, left_out))}", "yellow"))
        match terminal.choose(*choices):
            case "approve":
                return _approval(write, current, left_out)
            case "always" if left_out:
                terminal.line(("Not with rows left out: it would approve rows like those in future.", "red"))
            case "always":
                if always := _always(terminal, _requests(current), schema):
                    return {**_approval(write, current, left_out), "always": always}
            case "reject":
                message = terminal.read("What should it do instead? (Enter: nothing)").strip()
                return {"type": "reject", "message": message or None}
            case "edit":
                current = _edit(terminal, current, schema)
            case "leave out":
                left_out = _leave_out(terminal, write)
            case "show":
                for number, request in enumerate(_requests(write), 1):
                    terminal.line((f"Request {number}: ", "bold"), as_json(request))


def _approval(write: Json, current: Json, left_out: list[int]) -> Json:
    if current["args"] != write["args"]:
        return {"type": "edit", "edited_action": {"args": current["args"]}}
    return {"type": "approve", **({"leave_out": left_out} if left_out else {})}


def _always(terminal: Terminal, requests: list[Json], schema: Json | None) -> Json | None:
    """The terms of a standing approval, or None to go back. Checked here, so that a slip costs no earlier decision."""
    vary = _varying(terminal, requests, schema)
    lines = _argument_lines(with_names(fixed_part(requests[0], vary))) + [f"  {name}: anything" for name in vary]
    lines.append("Any other argument asks again. `composio-skills history` lists and revokes standing approvals.")
    terminal.panel("Always approve?", "yellow", "This write, and later ones of this tool and account with", lines)
    while typed := terminal.read("For how many days? (Enter: go back)").strip():
        try:
            return Always(vary=vary, days=float(typed)).model_dump()
        except ValidationError as error:
            terminal.line((f"{error.errors()[0]['msg']}.", "red"))
        except ValueError:
            terminal.line(("Give a number, as in 30.", "red"))
    return None


def _varying(terminal: Terminal, requests: list[Json], schema: Json | None) -> list[str]:
    given = list(dict.fromkeys(name for request in requests for name in request))
    known = list(dict.fromkeys([*given, *(schema or {}).get("properties", ())]))
    differing = [name for name in given if any(other.get(name) != requests[0].get(name) for other in requests)]
    while True:
        vary = _words(terminal.read(f"Arguments that may vary ({', '.join(given)}; Enter: none)"))
        if unknown := [name for name in vary if name not in known]:
            terminal.line((f"There is no argument {', '.join(unknown)}. Choose from: {', '.join(known)}.", "red"))
        elif missing := [name for name in differing if name not in vary]:
            terminal.line((f"These requests differ in {', '.join(missing)}, so that must vary too.", "red"))
        else:
            return vary


def _words(typed: str) -> list[str]:
    return re.findall(r"[^\s,]+", typed)


def _leave_out(terminal: Terminal, write: Json) -> list[int]:
    rows = _requests(write)
    if "collect" in write:  # each request holds several rows in that argument
        rows = [row for request in rows for row in request[write["collect"]]]
    for number, row in enumerate(rows, 1):
        terminal.line((f"Row {number}: ", "bold"), as_json(row))
    while True:
        typed = _words(terminal.read("Rows to leave out, as in 2, 5 (Enter: none)"))
        if set(typed) <= set(map(str, range(1, len(rows) + 1))):
            return sorted(set(map(int, typed)))
        terminal.line((f"Give row numbers from 1 to {len(rows)}.", "red"))


def _edit(terminal: Terminal, write: Json, args_schema: Json | None) -> Json:
    schema, arguments = compile_schema(args_schema), with_names(write["args"])
    if not (name := terminal.read(f"Argument to change or add ({', '.join(arguments)})").strip()):
        return write
    declared = schema.json_schema.get("properties", {}).get(name, {}).get("type")
    is_text = isinstance(arguments.pop(name, None), str) or declared == "string"
    value = terminal.read_value(f"New value{'' if is_text else ', as JSON'} (Enter: remove it)", text=is_text)
    try:
        arguments = schema.check(arguments if value is None else {**with_names(write["args"]), name: value})
    except ArgumentError as error:
        terminal.line((f"Not changed: {one_line(error)}", "red"))
        return write
    # A file that keeps its name goes back as it was shown, so that it is still the same bytes.
    arguments |= {
        key: old for key, old in write["args"].items() if key in arguments and with_names(old) == arguments[key]
    }
    heading = write["description"].partition("\n")[0]
    return {"args": arguments, "description": "\n".join([heading, *_argument_lines(arguments)])}
