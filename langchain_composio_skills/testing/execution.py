"""Running a tool: the service's checks in its order, its questions to the user, and faults that take a tool's place."""

import json
from dataclasses import replace

from .catalog import AppError, Json, Tool, takes
from .faults import FATAL, QUOTA, REVOKED, SHAPES, HttpError
from .world import Call, LoggedRequest


def admit(call: Call) -> tuple[Tool, bool]:
    """The tool, if this session and user may run it, and whether the app has revoked the account's token."""
    session, slug = call.session, call.slug
    tool = call.world.tools.get(slug)
    if tool is None or (tool.meta and slug not in session.meta_tools):
        raise HttpError(400, "ToolRouterV2_ToolNotFound", f"Tool {slug} not found")
    if not tool.meta and not session.allows(slug, tool.toolkit, tool.tags):
        message = f"[Session Restriction] {slug} of toolkit '{tool.toolkit}' is not allowed in this session"
        raise HttpError(400, "ToolRouterV2_ToolkitNotAllowed", message)
    if tool.no_auth:
        return tool, False
    accounts = session.active(call.world.connections, tool.toolkit)
    if not accounts:
        message = f"No active connection found for toolkit(s) '{tool.toolkit}' in this session"
        raise HttpError(400, "ToolRouterV2_NoActiveConnection", message, "Connect it with COMPOSIO_MANAGE_CONNECTIONS.")
    chosen = [account for account in accounts if call.account in (None, account.id, account.alias)]
    if len(chosen) != 1:
        message = f"Set account to one of the user's '{tool.toolkit}' accounts: {[each.alias for each in accounts]}"
        raise HttpError(400, "ToolRouterV2_AccountSelectionRequired", message)
    return tool, chosen[0].revoked


def execute(call: Call, body: Json, request: LoggedRequest) -> Json:
    """The reply of the execute routes."""
    world, user_id = call.world, call.session.user_id
    kind, details = (call.fault.kind, call.fault.details) if call.fault else (None, {})
    log_id = f"log_{next(world.ids):06}"

    def result(data: Json, error: str | None = None) -> Json:
        outcome = "completed" if error is None else "failed"
        return {"result_type": outcome, "data": data, "error": error, "log_id": log_id}

    def blocked(reason: str) -> Json:
        message = details.get("message", "A session hook blocked this call.")
        hook = {"type": reason, "hook_id": "hook_1"}
        return {"result_type": "blocked", "reason": hook, "message": message, "log_id": log_id}

    if kind == "reply":
        return result(details["data"], details.get("error"))
    if kind == "disconnect":
        world.connections.expire(user_id, world.toolkit_of(call.slug))
    tool, revoked = admit(call)
    if kind == "expired":
        world.connections.expire(user_id, tool.toolkit)
        message = f"The connected account for '{tool.toolkit}' has expired"
        raise HttpError(410, "ActionExecute_ConnectedAccountExpired", message, "Have the user sign in again.")
    if kind == "revoked":
        for account in world.connections.active(user_id, tool.toolkit):
            account.revoked = True
    if kind == "blocked":
        return blocked("request_blocked")
    try:
        tool.check(call.arguments)
        world.storage.check(call.arguments)
        if answers(body):
            _check_answer(call, body)
        elif kind == "input_required":
            question = details.get("message", f"Allow {call.slug} to run?")
            return _ask(call, _CONFIRM, question, details.get("schema", takes()))
        elif kind == "approval" and call.slug not in call.session.always_approved:
            question = f"Allow this call?\n\n{call.slug}({json.dumps(call.arguments)})"
            return _ask(call, f"elicit_{next(world.ids):06}", question, _APPROVAL)
        if revoked or kind == "revoked":
            return result(REVOKED)
        if kind == "quota":
            raise AppError(QUOTA, 429)
        message, status = details.get("message", "The app refused the request."), details.get("status", 400)
        if kind == "refuse" and "shape" in details:
            return result(SHAPES[details["shape"]](message, status))
        if kind == "refuse":
            raise AppError(message, status)
        data = _run_half(call, tool, message) if kind == "half" else tool.run(call)
    except AppError as error:
        return result(error.data, str(error))
    request.ran = True
    if kind == "response_blocked":
        return blocked("response_blocked")
    return result(FATAL if kind == "fatal_error" else data)


def _run_half(call: Call, tool: Tool, message: str) -> Json:
    """Run the tool on the first half of its longest list, and refuse each item of the rest."""
    lists = {name: value for name, value in call.arguments.items() if isinstance(value, list) and len(value) > 1}
    if not lists:
        raise ValueError("The fault 'half' needs a call with a list of two items or more.")
    name = max(lists, key=lambda name: len(lists[name]))
    items, half = lists[name], len(lists[name]) // 2
    tool.run(replace(call, arguments={**call.arguments, name: items[:half]}))
    return {
        "status": "COMPLETE",
        "results": [{"index": at, "item": items[at]} for at in range(half)],
        "numErrors": len(items) - half,
        "errors": [{"index": at, "message": message} for at in range(half, len(items))],
    }


_CONFIRM = "confirm"
_DECISIONS = {"approve": "Approve", "always_approve": "Always approve", "deny": "Deny"}
_OPTIONS = [{"const": decision, "title": title} for decision, title in _DECISIONS.items()]
_APPROVAL = takes("decision", decision={"type": "string", "title": "Decision", "oneOf": _OPTIONS})


def answers(body: Json) -> bool:
    return bool(body.get("input_responses") and body.get("request_state"))


def _check_answer(call: Call, body: Json) -> None:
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


def _ask(call: Call, id_: str, message: str, schema: Json) -> Json:
    state = f"request-state-{next(call.world.ids):06}"
    call.world.questions[state] = (call.session.user_id, call.slug, call.arguments, id_)
    question = {"type": "elicitation", "mode": "form", "message": message, "requested_schema": schema}
    return {"result_type": "input_required", "input_requests": {id_: question}, "request_state": state}
