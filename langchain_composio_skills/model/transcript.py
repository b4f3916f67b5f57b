"""The prompt: the conversation, then this task's working transcript.

It only grows at its end, so that providers' prompt caches hit. The exceptions are a rejected plan, which is taken out
when the bound tools change and end the cache anyway, and a model stuck on searching (`restate`).
"""

import json
from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    message_to_dict,
    messages_from_dict,
)

from langchain_composio_skills import prompts
from langchain_composio_skills.model.history import repair
from langchain_composio_skills.model.toolbox import listed
from langchain_composio_skills.results import fence, show
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.skills.plan import Query, main_tools
from langchain_composio_skills.state import Entry


def system_message(run: Run) -> SystemMessage:
    ours = " ".join([prompts.ROLE, *([prompts.SEARCH_FIRST] if run.settings.can_search else []), prompts.RULES])
    theirs = [message.text for message in run.messages if isinstance(message, SystemMessage)]
    return SystemMessage("\n\n".join(filter(None, [ours, run.settings.system_prompt, *theirs])))


def prompt(run: Run) -> list[BaseMessage]:
    """Bring the transcript up to date, and give it as messages."""
    _deliver_news(run)
    return [*repair(run.messages), *(_message(run, entry) for entry in run.task["transcript"])]


def add_turn(run: Run, message: AIMessage) -> None:
    """Add the model's message, and an empty reply to each of its calls, which keeps replies in the calls' order."""
    run.task["transcript"].append(Entry(role="ai", text="", message=message_to_dict(message)))
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    run.task["transcript"] += [Entry(role="tool", text="", reply_to=c["id"], name=c["name"] or "") for c in calls]


def reply(run: Run, to: str | None, text: str, *, error: bool = False) -> None:
    for entry in reversed(run.task["transcript"]):
        if to and entry.get("reply_to") == to:
            entry["text"], entry["error"] = text, error
            return


def restate(run: Run) -> None:
    """If the task is all searches so far, take them out of the prompt, and give the plans and the request afresh.

    A small model that sees itself search will search again, for as long as it has that example before it.
    """
    entries = run.task["transcript"]
    requests = [message.text for message in run.messages if message.type == "human"]
    if requests and all(entry["name"] == "search_tools" for entry in entries if entry["role"] == "tool"):
        entries[:] = [entry for entry in entries if entry["role"] == "note" and not entry.get("queries")]
        run.task["news"].append(prompts.RESTATED.format(request=requests[-1]))


def view(run: Run, id_: str, budget: int | None = None) -> str:
    """A result as the model is shown it."""
    shown = show(id_, run.results[id_], budget or run.limits.result_tokens)
    run.thread["results"][id_]["cut"] = shown.cut
    return shown.text


def brief(value: Any, most: int = 300) -> str:
    """JSON on one line, cut to length."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= most else f"{text[:most]}…"


def _deliver_news(run: Run) -> None:
    """Tell the model of new plans and other news: in reply to the call that asked for them, or else in a note."""
    task, transcript = run.task, run.task["transcript"]
    told = {position for entry in transcript for position in entry.get("queries", ())}
    fresh = [p for p, query in enumerate(task["queries"]) if p not in told and query["stage"] in ("live", "dead")]
    news = task["news"]
    if fresh or (not transcript and run.thread["tools"]):
        news = [*_circumstances(run), *news]
    waiting = [e for e in transcript if e["role"] == "tool" and not e["text"] and not e.get("queries")]
    for entry in waiting:
        entry["text"] = "Done."
    if fresh or news:
        if not waiting:
            transcript.append(Entry(role="note", text=""))
        entry = waiting[0] if waiting else transcript[-1]
        entry["text"], entry["queries"], task["news"] = "\n".join(news), fresh, []


def _circumstances(run: Run) -> list[str]:
    me = [f"{name}: {toolkit['me']}" for name, toolkit in run.thread["toolkits"].items() if toolkit.get("me")]
    return [
        *([prompts.OTHER_TOOLS.format(tools=", ".join(listed(run)))] if listed(run) else []),
        *(["The user is " + fence("; ".join(me))] if me else []),
        prompts.NOW.format(now=datetime.now(UTC).strftime("%a %Y-%m-%d %H:%M UTC")),
    ]


def _message(run: Run, entry: Entry) -> BaseMessage:
    if entry["role"] == "ai":
        return messages_from_dict([entry["message"]])[0]
    plans = [_plan(run, run.task["queries"][position]) for position in entry.get("queries", ())]
    text = "\n".join(filter(None, [*plans, entry["text"]]))
    if entry["role"] == "note":
        return HumanMessage(text)
    status = "error" if entry.get("error") else "success"
    return ToolMessage(text, tool_call_id=entry["reply_to"], name=entry["name"], status=status)


def _plan(run: Run, query: Query) -> str:
    if query["stage"] != "live":
        return (prompts.QUERY_DEAD if query["stage"] == "dead" else prompts.PLAN_WITHDRAWN).format(**query)
    lines = [f"Query {query['number']}: {query['use_case']}"]
    lines += [f"{n}. {step['text']}" for n, step in enumerate(query["steps"], 1)]
    lines += [] if query["steps"] else [f"Tools: {', '.join(main_tools(query))}"]
    lines += [f"Note: {query['error']}"] if query["error"] else []
    # The others are in their tools' descriptions.
    lines += [f"Pitfall: {pitfall['text']}" for pitfall in query["pitfalls"] if not pitfall["tools"]]
    lines += [f"The user prefers: {text}" for text in query["memory"]]
    if run.settings.workbench:
        lines += [f"Workbench snippet: {s['description']}\n{s['code']}" for s in query["snippets"]]
    return "\n".join(lines)
