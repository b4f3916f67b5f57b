"""Describes a write so that a person can judge it: an id alone says nothing, so it is shown with what it stands for."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_composio_skills.engine import transitions
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.records import Results
from langchain_composio_skills.engine.sender import Transport
from langchain_composio_skills.engine.steps import Bulk, Call
from langchain_composio_skills.files import attachments_in, with_names
from langchain_composio_skills.results import row_count
from langchain_composio_skills.text import Json, brief, counted, in_words

_SAMPLE = 3
_FILES_NAMED = 20
_ID = re.compile(r"(^|_)(id|number|ts|key|gid|uuid)$|[a-z]I[dD]$")
_TELLING = re.compile(r"name|title|subject|summary|recipient|^to$|^b?cc$|sender|^from|email|text|body|snippet", re.I)
_SOURCE_WARNINGS = {
    "source_incomplete": "The rows come from an INCOMPLETE list.",
    "enough": "The rows come from only the first items of a list.",
}

LookUp = Callable[[str, str | int], Any]
"""From an argument's name and value to what the app says of that thing, or None."""


@dataclass
class Descriptions:
    ledger: Ledger
    results: Results
    catalog: Catalog
    transport: Transport

    def describe(self, step: Call, requests: list[Json]) -> Json:
        """The `args` and the `description` of an approval."""
        heading = step.tool + (f" (account {brief(step.account)})" if step.account else "")
        if isinstance(step, Bulk):
            return _describe_bulk(step, heading, requests, self.results)
        lines = [heading, *_arguments(requests[0], self.results, partial(self._look_up, step)), *_files(requests)]
        return {"args": requests[0], "description": "\n".join(lines)}

    def _look_up(self, write: Call, name: str, value: str | int) -> Any:
        """For a `draft_id`, what `GET_DRAFT` says, if a search returned that tool.

        It is checked and recorded like any call, as `r2-draft_id`, and has no bearing on the status or the plan.
        """
        ledger, catalog = self.ledger, self.catalog
        noun = re.sub(r"_?id$", "", name, flags=re.IGNORECASE)
        slug, id_ = f"{catalog.toolkit_of(write.tool)}_GET_{noun}".upper(), f"{write.id}-{name}"
        if noun == name or slug not in catalog.tools or id_ in ledger.steps or not catalog.reads(slug):
            return None
        if catalog.fetch_schemas([slug]):
            return None
        try:
            arguments = catalog.schema(slug).check({name: value})
        except ValueError:
            return None
        step = Call(
            id=id_, turn=write.turn, origin="lookup", tool=slug, arguments=arguments, account=write.account, write=False
        )
        request = transitions.add_made(ledger, step, id_)
        send = partial(self.transport.carry, step, request, arguments)
        reply = self.transport.services.trace(slug, arguments, send, lambda reply: {"data": reply.data})
        transitions.settle(ledger, request, "ok" if reply.kind == "ok" else "failed", reply.error, log_id=reply.log_id)
        return reply.data if reply.kind == "ok" else None


def _describe_bulk(step: Bulk, heading: str, requests: list[Json], results: Results) -> Json:
    array = step.collect
    rows = sum(len(each[array]) for each in requests) if array else len(requests)
    sample = [{k: v[:_SAMPLE] if k == array else v for k, v in each.items()} for each in requests[:_SAMPLE]]
    lines = [f"{heading} for {counted(rows, 'row')}, in {counted(len(requests), 'request')}"]
    lines += [f"The rows are taken from {_source(id_, results)}." for id_ in step.sources]
    lines += [f"They are chosen by: {brief(step.sql, 1_000)}"]
    lines += [_SOURCE_WARNINGS[stop]] if (stop := step.source_stop) else []
    lines += _files(requests)
    for number, each in enumerate(sample, 1):
        lines += [f"Sample of request {number}:", *_arguments(each, results, lambda name, value: None)]
    return {"args": {"count": rows, "requests": len(requests), "sample": sample}, "description": "\n".join(lines)}


def _files(requests: list[Json]) -> list[str]:
    sizes = {file["name"]: file["size"] for file in attachments_in(requests)}
    lines = [f"It uploads {brief(name)} ({counted(size, 'byte')})." for name, size in sizes.items()]
    more = f"It uploads {len(sizes):,} files in all ({counted(sum(sizes.values()), 'byte')})."
    return lines if len(lines) <= _FILES_NAMED else [*lines[:_FILES_NAMED], more]


def _source(id_: str, results: Results) -> str:
    result, call = results.by_id[id_], results.facts[id_]["call"]
    call = (call or {}).get("for_each", call)
    made_by = "a query" if result["tool"] == "query_results" else f'"{in_words(result["tool"])}"'
    return (
        f"the {counted(row_count(result), 'item')} that {made_by} gave{f' for {brief(call)}' if call else ''} ({id_})"
    )


def _arguments(arguments: Json, results: Results, look_up: LookUp) -> Iterator[str]:
    # JSON keeps an app's line breaks and control characters from passing for lines of ours.
    for name, value in arguments.items():
        yield f"  {brief(name)[1:-1]}: {brief(with_names(value), 2_000)}"
        for each in value[:_SAMPLE] if isinstance(value, list) else [value]:
            if not isinstance(each, str | int) or isinstance(each, bool) or " " in str(each):
                continue
            if facts := _seen(each, results) or _facts(look_up(name, each)):
                yield f"    {brief(each)} is {facts}"


def _seen(value: str | int, results: Results) -> str:
    """What this thread has seen of the thing with that id."""
    for id_, result in reversed(results.by_id.items()):
        if "items" in result:
            found = next((item for item in result["items"] if _has_id(item, value)), None)
        elif any(_has_id(part, value) for part in _objects(result["data"])):
            found = {**(results.facts[id_]["call"] or {}), "reply": result["data"]}
        else:
            continue
        if facts := _facts(found):
            return facts
    return ""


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
