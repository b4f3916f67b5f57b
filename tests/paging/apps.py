"""Apps that page. Each is a `handler(arguments) -> dict`, written without the code under test."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from langchain_composio_skills.paging import advance, begin, identities, smaller
from tests.real_data import records


class Refused(Exception):
    """The app answers with an error."""


class TooLarge(Refused):
    """The reply is too big to deliver."""


def rows(count, start=0):
    return [{"id": f"item-{n}", "title": f"Item {n}", "labels": [{"name": "bug"}]} for n in range(start, start + count)]


def keys(place):
    return place.split(".") if isinstance(place, str) else list(place)


def get(data, place):
    for key in keys(place) if place else [None]:
        data = (data or {}).get(key)
    return data


def put(data, place, value):
    *parents, last = keys(place)
    for key in parents:
        data = data.setdefault(key, {})
    data[last] = value


@dataclass(kw_only=True)
class App:
    """Serves `items` in the given style, never more than `clamp` at a time, and keeps its requests in `calls`."""

    style: str
    schema: dict
    param: str | None = None
    size_param: str | None = None
    items: list = field(default_factory=lambda: rows(137))
    first: int = 0
    clamp: int = 23
    usual_size: int = 20
    items_path: str = "items"
    next_path: str | tuple | None = None
    next_is_url: bool = False
    omits_last_token: bool = False
    has_more_path: str | None = None
    inverted: bool = False
    total_path: str | None = None
    extra: dict = field(default_factory=dict)
    overlap: int = 0
    empty_calls: frozenset = frozenset()
    failing_call: int | None = None
    ignores_param: bool = False
    heavy: dict = field(default_factory=dict)
    """By an item's index, the most items that a page can have if it holds that one."""
    calls: list = field(default_factory=list)

    def __call__(self, arguments):
        self.calls.append(arguments)
        if len(self.calls) == self.failing_call:
            raise Refused("the app is down")
        size = min(int(get(arguments, self.size_param) or self.usual_size), self.clamp)
        start = self._start(None if self.ignores_param else get(arguments, self.param), size)
        end = start if len(self.calls) in self.empty_calls else min(start + size, len(self.items))
        if any(start <= index < end and end - start > most for index, most in self.heavy.items()):
            raise TooLarge
        more = end < len(self.items)
        reply = json.loads(json.dumps(self.extra))
        put(reply, self.items_path, self.items[max(start - self.overlap, 0) : end] if end > start else [])
        if self.next_path and (more or not self.omits_last_token):
            put(reply, self.next_path, self._next(end, size) if more else None)
        if self.has_more_path:
            put(reply, self.has_more_path, more != self.inverted)
        if self.total_path:
            put(reply, self.total_path, len(self.items))
        return reply

    def _start(self, value, size):
        if value in (None, "", "*"):
            return 0
        if self.style == "page":
            return max(int(value) - self.first, 0) * size
        if self.style == "offset":
            return max(int(value) - self.first, 0)
        if self.style == "last_id":
            return [item["id"] for item in self.items].index(value) + 1
        if not isinstance(value, str):
            return value // 1000 - 1
        if not value.startswith("t+/"):
            raise Refused(f"bad token {value}")
        return int(value[3:].partition("=")[0])

    def _next(self, end, size):
        if self.style == "page":
            value = end // size + self.first
        elif self.style == "offset":
            value = end + self.first
        elif self.style == "last_id":
            value = self.items[end - 1]["id"]
        elif self.schema["properties"].get(self.param, {}).get("type") in ("integer", "number"):
            value = (end + 1) * 1000 + len(self.calls)
        else:
            value = f"t+/{end}={len(self.calls)}"
        if self.next_is_url or self.style == "next_url":
            return f"https://api.example.com/items?limit={size}&{quote(self.param)}={quote(str(value), safe='')}"
        return value


def collect(app, fetch="all", arguments=None, stated=None):
    """Drives a walk as a graph would, through a checkpoint after every page. Gives the items and the last progress."""
    progress, gathered = begin(app.schema, arguments or {}, fetch, stated), []
    while not progress["done"]:
        assert len(app.calls) < 1000, "the walk does not end"
        try:
            reply = app(progress["arguments"])
        except Refused as error:
            retry = smaller(progress, too_large=isinstance(error, TooLarge))
            progress = retry or {**progress, "done": True, "stop_reason": "error"}
            continue
        items, progress = advance(progress, reply, identities(progress, gathered))
        gathered += items or []
        progress = json.loads(json.dumps(progress))
    return gathered, progress


def real_tools():
    return {tool["slug"]: tool for tool in records("tools/*.jsonl") + records("more_tools.jsonl")}


def held_out_labels(sample):
    """Labels of tools from toolkits that `paging_labels.jsonl` lacks, in the form of that file."""
    lines = [line.split() for line in Path(__file__).with_name("held_out.txt").read_text().splitlines()]
    names = ("slug", "style", "request_param", "size_param", "first_page")
    return [
        {name: None if value == "-" else value for name, value in zip(names, values, strict=True)}
        for number, *values in lines
        if number == str(sample)
    ]


def app_from_label(label, schema, **overrides):
    """The app that a label describes. What the label leaves open is drawn from common shapes, seeded by the slug."""
    draw = random.Random(label["slug"])
    style, first = label["style"], label["first_page"]
    next_path = label.get("next_path_parts") or label.get("next_path")
    if not next_path and style in ("cursor", "next_url"):
        tokens = ["next_cursor", "nextPageToken", "paging.next.after", "meta.next_token", "pagination.cursor"]
        next_path = draw.choice(tokens if style == "cursor" else ["links.next", ("@odata.nextLink",)])
    items_path = label.get("items_path")
    if not items_path:
        wrapper = "response_data." if next_path and keys(next_path)[0] == "response_data" else ""
        items_path = wrapper + draw.choice(["items", "results", "data", "things"])
    options = {
        "param": label["request_param"],
        "size_param": label["size_param"],
        "first": int(first) if first is not None else draw.choice([0, 1]) if style == "page" else 0,
        "items_path": items_path,
        "next_path": next_path,
        "next_is_url": label.get("next_is_url", False),
        "omits_last_token": draw.random() < 0.5,
        "has_more_path": label.get("has_more_path"),
        "inverted": label.get("has_more_inverted", False),
        "extra": {"errors": [], "defaultReminders": [{"method": "popup"}], "nextSyncToken": "sync-1"},
    }
    if style == "none":
        # Without pages, an app gives as many as are asked for, or all where it has no limit.
        options |= {"clamp": 1000, "usual_size": 1000}
    return App(style=style, schema=schema, **options | overrides)
