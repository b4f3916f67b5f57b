"""Forms that Composio puts to the user before a tool runs, and the check of their answers."""

import json

from .catalog import AppError, Json, takes
from .faults import HttpError
from .world import Call

_CONFIRM = "confirm"
_DECISIONS = {"approve": "Approve", "always_approve": "Always approve", "deny": "Deny"}


def answers(body: Json) -> bool:
    return bool(body.get("input_responses") and body.get("request_state"))


def ask(call: Call, details: Json) -> Json:
    return _form(call, _CONFIRM, details.get("message", f"Allow {call.slug} to run?"), details.get("schema", takes()))


def ask_approval(call: Call) -> Json:
    options = [{"const": decision, "title": title} for decision, title in _DECISIONS.items()]
    schema = takes("decision", decision={"type": "string", "title": "Decision", "oneOf": options})
    message = f"Allow this call?\n\n{call.slug}({json.dumps(call.arguments)})"
    return _form(call, f"elicit_{next(call.world.ids):06}", message, schema)


def check_answer(call: Call, body: Json) -> None:
    """Raise unless the answer is to this very call, and lets it run."""
    asked = call.world.questions.pop(body["request_state"], None)
    if asked is None or asked[:3] != (call.session.user_id, call.slug, call.arguments):
        raise HttpError(400, "ToolRouterV2_InvalidRequestState", "The request state is used up, or is another call's.")
    answer = body["input_responses"].get(asked[3], {})
    decision = "approve" if asked[3] == _CONFIRM else (answer.get("content") or {}).get("decision")
    if answer.get("action") != "accept" or decision == "deny":
        raise AppError("The user did not allow this call.", 403)
    if decision not in list(_DECISIONS):
        raise HttpError(400, "Validation_Error", f"content.decision must be one of {list(_DECISIONS)}.")
    if decision == "always_approve":
        call.session.always_approved.add(call.slug)


def _form(call: Call, id_: str, message: str, schema: Json) -> Json:
    state = f"request-state-{next(call.world.ids):06}"
    call.world.questions[state] = (call.session.user_id, call.slug, call.arguments, id_)
    question = {"type": "elicitation", "mode": "form", "message": message, "requested_schema": schema}
    return {"result_type": "input_required", "input_requests": {id_: question}, "request_state": state}
