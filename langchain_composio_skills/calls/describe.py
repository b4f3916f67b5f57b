"""Describes a write so that a person can judge it: an id alone says nothing, so it is shown with what it stands for."""

import re
from collections.abc import Iterator
from typing import Any

from langchain_composio_skills.calls.send import traced_send
from langchain_composio_skills.model.transcript import brief
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import Call, Json
from langchain_composio_skills.task import catalog

_SAMPLE = 3
_ID = re.compile(r"(^|_)(id|number|ts|key|gid|uuid)$|[a-z]I[dD]$")
_TELLING = re.compile(r"name|title|subject|summary|recipient|^to$|^b?cc$|sender|^from|email|text|body|snippet", re.I)


def action_request(run: Run, call: Call, requests: list[Json]) -> Json:
    """One entry of an approval's `action_requests`."""
    account = f" (account {brief(call['account'])})" if "account" in call else ""
    if "bulk" not in call:
        lines = [f"{call['tool']}{account}", *_arguments(run, call, requests[0])]
        return {"name": call["tool"], "args": requests[0], "description": "\n".join(lines)}

    rows, stop_reason = call["bulk"]["rows"], call["bulk"]["stop_reason"]
    gathered = call["bulk"]["collect"]
    sample = [{k: v[:_SAMPLE] if k == gathered else v for k, v in each.items()} for each in requests[:_SAMPLE]]
    lines = [f"{call['tool']}{account} for {rows:,} rows, in {len(requests):,} requests"]
    lines += [f"The rows: {brief(call['bulk']['sql'], 1_000)}"]
    lines += ["The rows come from an INCOMPLETE list."] if stop_reason == "source_incomplete" else []
    lines += ["The rows come from only the first items of a list."] if stop_reason == "enough" else []
    for number, each in enumerate(sample, 1):
        lines += [f"Sample of request {number}:", *_arguments(run, call, each)]
    args = {"count": rows, "requests": len(requests), "sample": sample}
    return {"name": call["tool"], "args": args, "description": "\n".join(lines)}


def _arguments(run: Run, call: Call, arguments: Json) -> Iterator[str]:
    # JSON keeps an app's line breaks and control characters from passing for lines of ours.
    for name, value in arguments.items():
        yield f"  {name}: {brief(value, 2_000)}"
        for each in value[:_SAMPLE] if isinstance(value, list) else [value]:
            if not isinstance(each, str | int) or isinstance(each, bool) or " " in str(each):
                continue
            if facts := _known(run, each) or _looked_up(run, call, name, each):
                yield f"    {brief(each)} is {facts}"


def _known(run: Run, value: str | int) -> str:
    """What this thread has seen of the thing with that id."""
    for id_, result in reversed(run.results.items()):
        if "items" in result:
            found = next((item for item in result["items"] if _has_id(item, value)), None)
        elif any(_has_id(part, value) for part in _objects(result["data"])):
            found = {**(run.thread["results"][id_]["call"] or {}), "reply": result["data"]}
        else:
            continue
        if facts := _facts(found):
            return facts
    return ""


def _looked_up(run: Run, call: Call, name: str, value: str | int) -> str:
    """For `draft_id`, what the app's `GET_DRAFT` says, if a search returned that tool."""
    noun = re.sub(r"_?id$", "", name, flags=re.IGNORECASE)
    slug = f"{catalog.toolkit_of(run, call['tool'])}_GET_{noun}".upper()
    if "bulk" in call or noun == name or slug not in run.thread["tools"] or not catalog.reads(run, slug):
        return ""
    reply = traced_send(run, {**call, "tool": slug, "write": False}, {name: value})
    return _facts(reply.data) if reply.kind == "ok" else ""


def _has_id(item: Any, value: str | int) -> bool:
    return isinstance(item, dict) and value in item.values() and any(_ID.search(k) for k in item if item[k] == value)


def _objects(value: Any, depth: int = 3) -> Iterator[Json]:
    if isinstance(value, dict) and depth:
        yield value
        for inner in value.values():
            yield from _objects(inner, depth - 1)


def _facts(value: Any) -> str:
    facts: Json = {}
    for part in _objects(value):
        for key, fact in part.items():
            if fact and isinstance(fact, str | list) and _TELLING.search(key) and not _ID.search(key):
                facts.setdefault(key, fact)
    return ", ".join(f"{brief(key, 40)[1:-1]}: {brief(fact, 120)}" for key, fact in list(facts.items())[:6])
