"""Puts the graph's interrupts to a person. No prompt has a default, and leaving one gives no answer."""

from jsonschema import Draft202012Validator

from langchain_composio_skills.answers import choices
from langchain_composio_skills.cli import approval
from langchain_composio_skills.cli.terminal import Terminal, as_json, one_line
from langchain_composio_skills.text import Json


def is_sign_in(question: Json) -> bool:
    return question.get("type") == "connection_required"


def show(terminal: Terminal, question: Json) -> None:
    match question.get("type"):
        case "connection_required":
            for link in question["connections"]:
                terminal.line(("● ", "yellow"), (f"Sign in to {link['toolkit']}: ", "bold"), (link["url"], "underline"))
        case "input_required":
            lines = [one_line(request.get("message", "")) for request in question["requests"].values()]
            approval.show_panel(terminal, "Composio asks", question["tool"], lines)
        case "outcome_unknown":
            lines = ["This was sent, and may or may not have taken effect. Check in the app."]
            lines += approval.argument_lines(question["arguments"])
            if "next_arguments" in question:
                lines += ["The model now wants to send:", *approval.argument_lines(question["next_arguments"])]
            approval.show_panel(terminal, "Send again?", question["tool"], lines)
        case _:
            for write in approval.writes(question):
                approval.show(terminal, write)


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
        return {"decisions": [approval.decide(terminal, write) for write in approval.writes(question)]}
    if question["type"] == "input_required":
        responses = {}
        for id_, request in question["requests"].items():
            show(terminal, {**question, "requests": {id_: request}})
            responses[id_] = _respond(terminal, request.get("requested_schema") or {})
        return {"responses": responses}
    show(terminal, question)
    if is_sign_in(question):
        return {"action": "accept" if terminal.choose("signed in", "decline") == "signed in" else "decline"}
    return {"action": terminal.choose("resend", "skip")}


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
