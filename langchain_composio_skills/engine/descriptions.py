"""Describes a write so that it can be judged: an id alone says nothing, so it is shown with what it stands for.

That comes only from apps' replies. A query's rows are the model's to make up.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.records import Results
from langchain_composio_skills.engine.sender import Sender
from langchain_composio_skills.engine.steps import MADE_OF_SQL, Bulk, Call
from langchain_composio_skills.files import attachments_in, with_names
from langchain_composio_skills.results import row_count
from langchain_composio_skills.text import Json, brief, counted, in_words, plainly
from langchain_composio_skills.writes.journal import JournalEntry, write_key

_SAMPLE = 3
_NAMED = 10
_FILES_NAMED = 20
_ID = re.compile(r"(^|_)(id|number|ts|key|gid|uuid)$|[a-z]I[dD]$")
_TELLING = re.compile(r"name|title|subject|summary|recipient|^to$|^b?cc$|sender|^from|email|text|body|snippet", re.I)
_OWN_IDS = ("id", "gid", "uuid", "number", "key", "ts")
_NAMES = ("name", "title", "subject", "summary", "display_name", "displayName", "email")
_SOURCE_WARNINGS = {
    "source_incomplete": "The rows come from an INCOMPLETE list.",
    "enough": "The rows come from only the first items of a list.",
}

LookUp = Callable[[str, str | int], Any]
"""From an argument's name and value to what the app says of that thing, or None."""


def describe(step: Call, requests: list[Json], *, results: Results, sender: Sender) -> Json:
    """The `args` and the `description` of an approval.

    For a card, whose description is out of sight: the `notes` that must be seen, and the first requests' `names`.
    """
    heading = step.tool + (f" (account {brief(step.account)})" if step.account else "")
    repeats = _sent_before(step, requests, sender.worker.made_lately())
    notes = [*repeats, *([f"It is sent from the account {brief(step.account)}."] if step.account else [])]
    names = names_of(step, requests[:_NAMED], results, sender.catalog)
    if isinstance(step, Bulk):
        args, lines = _describe_bulk(step, heading, requests, results)
        notes += [*_files(requests), *([_SOURCE_WARNINGS[stop]] if (stop := step.source_stop) else [])]
    else:
        args = requests[0]
        lines = [heading, *_arguments(args, results, partial(sender.look_up, step)), *_files(requests)]
        notes += [f"{plainly(args[argument])} is {plainly(name)}." for argument, name in names[0].items()]
    return {"args": args, "description": "\n".join([*lines, *repeats]), "notes": notes, "names": names}


def _sent_before(step: Call, requests: list[Json], entries: dict[str, JournalEntry]) -> list[str]:
    keys = (write_key(step.tool, step.account, each) for each in requests if entries)
    if not (same := [entries[key] for key in keys if key in entries]):
        return []
    what = "The same" if len(requests) == 1 else f"Of these, {len(same):,}"
    was = ("was" if len(same) == 1 else "were") if all(each["state"] == "done" for each in same) else "may have been"
    when = datetime.fromtimestamp(max(each["at"] for each in same), UTC)
    return [f"{what} {was} already sent in this conversation, at {when:%H:%M} UTC on {when.day} {when:%B}."]


def names_of(step: Call, requests: list[Json], results: Results, catalog: Catalog) -> list[Json]:
    """For each request, by argument, the name that its id stands for; a list of names for a list of ids.

    A policy rests on these, so an id has one only if the step's own app gave it exactly one, in a thing with that id.
    """
    found: dict[Any, set[str]] = defaultdict(set)
    wanted = {id_ for each in requests for value in each.values() for id_ in _ids_in(value)}
    for result in results.by_id.values():
        if result["tool"] in catalog.tools and catalog.toolkit_of(result["tool"]) == catalog.toolkit_of(step.tool):
            for id_, name in _named_things(result.get("items") or [result["data"]]):
                if id_ in wanted:
                    found[id_].add(name)
    known = {id_: min(names) for id_, names in found.items() if len(names) == 1}
    return [
        {
            argument: [known[id_] for id_ in ids] if isinstance(value, list) else known[ids[0]]
            for argument, value in each.items()
            if (ids := _ids_in(value)) and known.keys() >= set(ids)
        }
        for each in requests
    ]


def _ids_in(value: Any) -> list[str]:
    """As text, since an app may give a number and take a string. Empty unless all of the value could be ids."""
    values = value if isinstance(value, list) else [value]
    return list(map(str, values)) if all(type(each) in (str, int) for each in values) else []


def _named_things(items: list[Any]) -> Iterator[tuple[str, str]]:
    for item in items:
        # The row of a bulk call also holds what was asked, which is not the app's word.
        is_row = isinstance(item, dict) and item.keys() >= {"row", "outcome", "data"}
        for thing in _objects(item["data"] if is_row else item):
            if name := next((thing[key] for key in _NAMES if thing.get(key) and isinstance(thing[key], str)), None):
                keys = [key for key in _OWN_IDS if key in thing] or [key for key in thing if _ID.search(key)][:1]
                yield from ((str(thing[key]), name) for key in keys if not key.startswith("_"))


def _describe_bulk(step: Bulk, heading: str, requests: list[Json], results: Results) -> tuple[Json, list[str]]:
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
    return {"count": rows, "requests": len(requests), "sample": sample}, lines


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
        if result["tool"] in MADE_OF_SQL:
            continue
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
        for key, inner in value.items():
            if isinstance(inner, dict) and not key.startswith("_"):  # such a mark is a column of a query
                yield from _objects(inner, depth - 1)


def _facts(value: Any) -> str:
    facts: Json = {}
    for part in _objects(value):
        for key, fact in part.items():
            if fact and isinstance(fact, str | list) and _TELLING.search(key) and not _ID.search(key):
                facts.setdefault(key, fact)
    return ", ".join(f"{brief(key, 40)[1:-1]}: {brief(fact, 120)}" for key, fact in list(facts.items())[:6])
