"""Running a tool: the service's checks in the service's order, and the faults that take a tool's place."""

from .catalog import AppError, Json, Tool
from .faults import HttpError
from .world import Call, Request


def admit(call: Call) -> Tool:
    """The tool, if this session and user may run it."""
    session, slug = call.session, call.slug
    tool = call.world.tools.get(slug) or call.custom.get(slug)
    if tool is None or (tool.meta and slug not in session.meta_tools):
        raise HttpError(400, "ToolRouterV2_ToolNotFound", f"Tool {slug} not found")
    if not tool.meta and not session.allows(slug, tool.toolkit):
        message = f"[Session Restriction] {slug} of toolkit '{tool.toolkit}' is not allowed in this session"
        raise HttpError(400, "ToolRouterV2_ToolkitNotAllowed", message)
    if tool.no_auth:
        return tool
    accounts = call.world.connections.active(session.user_id, tool.toolkit)
    if not accounts:
        message = f"No active connection found for toolkit(s) '{tool.toolkit}' in this session"
        raise HttpError(400, "ToolRouterV2_NoActiveConnection", message, "Connect it with COMPOSIO_MANAGE_CONNECTIONS.")
    chosen = [account for account in accounts if call.account in (None, account.id, account.alias)]
    if len(chosen) != 1:
        message = f"Set account to one of the user's '{tool.toolkit}' accounts: {[each.alias for each in accounts]}"
        raise HttpError(400, "ToolRouterV2_AccountSelectionRequired", message)
    return tool


def execute(call: Call, body: Json, request: Request) -> Json:
    """The reply of the execute routes."""
    world = call.world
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
        world.connections.expire(call.session.user_id, world.toolkit_of(call.slug))
    tool = admit(call)
    if kind == "blocked":
        return blocked("request_blocked")
    try:
        tool.check(call.arguments)
        if answers(body):
            _check_answer(call, body)
        elif kind == "input_required":
            return _ask(call, details)
        if kind == "refuse":
            raise AppError(details.get("message", "The app refused the request."), details.get("status", 400))
        data = tool.run(call)
    except AppError as error:
        return result(error.data, str(error))
    request.ran = True
    return blocked("response_blocked") if kind == "response_blocked" else result(data)


def answers(body: Json) -> bool:
    return bool(body.get("input_responses") and body.get("request_state"))


def _ask(call: Call, details: Json) -> Json:
    state = f"request-state-{next(call.world.ids):06}"
    call.world.questions[state] = (call.session.user_id, call.slug, call.arguments)
    question = {
        "type": "elicitation",
        "mode": "form",
        "message": details.get("message", f"Allow {call.slug} to run?"),
        "requested_schema": details.get("schema", {"type": "object", "properties": {}}),
    }
    return {"result_type": "input_required", "input_requests": {"confirm": question}, "request_state": state}


def _check_answer(call: Call, body: Json) -> None:
    if call.world.questions.pop(body["request_state"], None) != (call.session.user_id, call.slug, call.arguments):
        raise HttpError(400, "ToolRouterV2_InvalidRequestState", "The request state is used up, or is another call's.")
    if body["input_responses"].get("confirm", {}).get("action") != "accept":
        raise AppError("The user did not allow this call.", 403)
