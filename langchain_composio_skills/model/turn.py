"""One model turn: ask, then turn the reply into work for the graph."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolCall, message_to_dict

from langchain_composio_skills import prompts
from langchain_composio_skills.calls import record
from langchain_composio_skills.calls.bulk import select
from langchain_composio_skills.calls.recovery import recover
from langchain_composio_skills.model import transcript
from langchain_composio_skills.model.builtin import BUILTIN_TOOLS
from langchain_composio_skills.model.client import CUT, call_model
from langchain_composio_skills.model.cut_calls import call_in_text, was_cut_off
from langchain_composio_skills.model.history import repair
from langchain_composio_skills.model.toolbox import definitions
from langchain_composio_skills.results import Result, ResultError, read
from langchain_composio_skills.runtime.run import Run, Stop
from langchain_composio_skills.schemas import compile_schema
from langchain_composio_skills.skills.plan import Query, new_query
from langchain_composio_skills.state import Call, Json
from langchain_composio_skills.task import catalog
from langchain_composio_skills.task.status import assess

MAX_QUERIES_AT_ONCE = 14


def take_turn(run: Run, tools: list[Json] | None = None) -> None:
    """Leaves the reply in the task as an answer, or as queries, calls and tools to load."""
    task = run.task
    if task["repairs"] > run.limits.repairs:
        if _wrapped_up(run):
            return
        raise Stop(f"The model made no usable call in {task['repairs']} turns in a row (Limits.repairs).")
    recover(run)
    # An answer that needs a caveat is not streamed, so that nobody reads it without the caveat.
    message = call_model(run, transcript.prompt(run), tools or definitions(run), stream=not assess(run).caveats)
    task["repairs"] += 1  # until something is done
    for query in run.live:
        query["reviewed"] = True
    if not message.tool_calls and not message.invalid_tool_calls:
        _answer(run, message)
        return
    transcript.add_turn(run, message)
    for broken in message.invalid_tool_calls:
        _spoiled(run, broken["name"] or "", broken["id"], prompts.BROKEN_CALL)
    for position, call in enumerate(message.tool_calls):
        try:
            # LangChain closes the broken JSON of a streamed call, which would send half an email.
            if position in message.response_metadata.get(CUT, ()):
                _spoiled(run, call["name"], call["id"], prompts.CUT_CALL)
            else:
                _start(run, call, message)
        except (ValueError, ResultError) as error:
            transcript.reply(run, call["id"], str(error), error=True)


def report_mismatch(run: Run, arguments: Json, among: list[Query]) -> None:
    """Reject the query that the model named; or, if it named none, those most likely to be meant."""
    named = str(arguments.get("query") or "")
    queries = [query for query in run.live if named in (str(query["number"]), query["use_case"])]
    untried = [query for query in among if query["strategy"] == "auto"]
    queries = queries or [query for query in untried if query["has_skill"]] or untried or among
    if not queries:
        raise ValueError("There is no plan to reject. Call search_tools.")
    for query in queries:
        catalog.reject(run, query, str(arguments.get("reason") or "the model found that it does not fit")[:300])
    run.task["repairs"] = 0


def _wrapped_up(run: Run) -> bool:
    """Get an answer from a model that keeps going round a plan that it has finished, by taking its tools away."""
    required = [step["status"] for query in run.live for step in query["steps"] if step["required"]]
    writes = [call for call in run.calls if call["outcome"] == "ok" and run.task["marks"][call["id"]]["key"]]
    if not writes or set(required) != {"done"} or run.settings.response_format or assess(run).shortfalls:
        return False
    calls = "\n".join(f"{call['tool']} {transcript.brief(call['arguments'])}" for call in writes[:10])
    note = HumanMessage(prompts.WRAP_UP.format(calls=calls))
    message = call_model(run, [*repair(run.messages), note], [], stream=False)
    if message.text.strip() and not message.tool_calls:
        run.task["answer"] = message_to_dict(message.model_copy(update={"id": None}))  # not streamed yet
    return run.task["answer"] is not None


def _spoiled(run: Run, name: str, reply_to: str | None, error: str) -> None:
    """Answer a call whose arguments cannot be used. An app call goes on the record, lest it pass for made."""
    if slug := catalog.find(run, name):
        call = Call(id=run.new_id(), reply_to=reply_to, tool=slug, arguments={}, stage="new", requests={}, write=False)
        record.note(run, call, call["id"], "invalid", error)
    transcript.reply(run, reply_to, error, error=True)


def _answer(run: Run, message: AIMessage) -> None:
    response_format = run.settings.response_format
    if not message.text.strip():
        run.task["news"].append(prompts.EMPTY_REPLY)
    elif call_in_text(message, [tool["function"]["name"] for tool in definitions(run)]):
        transcript.add_turn(run, message)
        run.task["news"].append("That call was written as text, so it was not made. Call the tool.")
    elif response_format and not run.task["reminded"]:
        run.task["reminded"] = True
        transcript.add_turn(run, message)
        run.task["news"].append(prompts.USE_FORMAT.format(name=response_format.name))
    else:
        run.task["answer"] = message_to_dict(message)
        if was_cut_off(message):
            run.task["gaps"].append("The answer was cut off at the model's token limit.")
        if response_format:
            run.task["gaps"].append("The model did not answer in the response_format.")


def _start(run: Run, call: ToolCall, message: AIMessage) -> None:
    name, arguments, response_format = call["name"], call["args"], run.settings.response_format
    if response_format and name == response_format.name:
        if len(message.tool_calls) > 1:
            raise ValueError(prompts.FORMAT_LAST)
        run.task["structured"] = response_format.read(arguments)
        run.task["answer"] = message_to_dict(AIMessage(json.dumps(run.task["structured"], ensure_ascii=False)))
    elif name == "search_tools" and run.settings.can_search:
        _search(run, arguments)
    elif name == "report_mismatch":
        report_mismatch(run, arguments, run.live)
    elif name == "for_each":
        bulk = _checked(name, arguments)
        record.queue(run, bulk["tool"], bulk.get("arguments", {}), reply_to=call["id"], bulk=bulk)
    elif name in _ANSWERED_AT_ONCE:
        transcript.reply(run, call["id"], _ANSWERED_AT_ONCE[name](run, _checked(name, arguments)))
        run.task["repairs"] = 0
    else:
        record.queue(run, name, arguments, reply_to=call["id"])


def _checked(name: str, arguments: Json) -> Json:
    return compile_schema(BUILTIN_TOOLS[name][1]).check(arguments)


def _search(run: Run, arguments: Json) -> None:
    if run.task["searches"] >= run.limits.searches:
        gap = f"The limit of {run.limits.searches} searches was reached (Limits.searches)."
        run.task["gaps"] += [] if gap in run.task["gaps"] else [gap]
        raise ValueError(prompts.SEARCH_LIMIT)
    raw: Any = arguments.get("queries", arguments)
    with suppress(TypeError, ValueError):
        raw = json.loads(raw)
    raw = raw if isinstance(raw, list) else [raw]
    if not 0 < len(raw) <= MAX_QUERIES_AT_ONCE:
        raise ValueError(f"Give 1 to {MAX_QUERIES_AT_ONCE} queries.")
    first = max((query["number"] for query in run.task["queries"]), default=0) + 1
    distinct = [each for position, each in enumerate(raw) if each not in raw[:position]]
    queries = [new_query(each, number) for number, each in enumerate(distinct, first)]
    if {query["use_case"] for query in queries} <= {query["use_case"] for query in run.live}:
        run.task["searches"] += 1
        transcript.restate(run)
        raise ValueError(prompts.SEARCHED_ALREADY)
    run.task["queries"] += queries
    run.task["repairs"] = 0


def _load(run: Run, arguments: Json) -> str:
    slugs = {name: catalog.find(run, name) for name in arguments["tools"]}
    run.task["to_load"] += filter(None, slugs.values())
    if unknown := [name for name, slug in slugs.items() if not slug]:
        raise ValueError(record.no_such_tool(run, ", ".join(unknown)))
    return ""  # answered with the news of the loading


def _read(run: Run, arguments: Json) -> str:
    id_ = arguments["id"]
    if id_ not in run.results:
        raise ValueError(f"There is no result {id_}. The results are: {', '.join(run.results) or 'none yet'}.")
    return read(id_, run.results[id_], run.limits.result_tokens, arguments.get("fields"), arguments.get("offset", 0))


def _query(run: Run, arguments: Json) -> str:
    rows, stop_reason = select(run, arguments["sql"])
    id_ = run.new_id()
    result = Result(
        tool="query_results", data=None, items=rows, pages=1, complete=stop_reason is None, stop_reason=stop_reason
    )
    run.keep(id_, result, call=arguments)
    return transcript.view(run, id_)


_ANSWERED_AT_ONCE: dict[str, Callable[[Run, Json], str]] = {
    "load_tools": _load,
    "read_result": _read,
    "query_results": _query,
}
