"""Stands in for LangSmith's ingestion endpoint, and rebuilds run trees from what the real client uploads."""

import json
from dataclasses import dataclass, field

import httpx
from langchain_core.tracers.langchain import wait_for_all_tracers
from requests_toolbelt.multipart.decoder import MultipartDecoder


@dataclass
class Span:
    fields: dict = field(default_factory=dict)
    children: list = field(default_factory=list)

    def __getattr__(self, name):
        return self.fields.get(name)

    @property
    def metadata(self):
        return self.extra["metadata"]

    @property
    def facts(self):
        return {key.removeprefix("composio_"): v for key, v in self.metadata.items() if key.startswith("composio_")}

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def named(self, name):
        return [span for span in self.walk() if span.name == name]

    def outline(self, depth=0):
        """The tree without its hidden runs, one line each."""
        if "langsmith:hidden" in (self.tags or ()):
            return [line for child in self.children for line in child.outline(depth)]
        mark = "" if not self.error else " (paused)" if self.error.startswith("GraphInterrupt") else " (error)"
        return ["  " * depth + self.name + mark, *(line for c in self.children for line in c.outline(depth + 1))]


class Collector:
    def __init__(self):
        self._uploads = []

    def respond(self, request):
        if request.url.path == "/info":
            return httpx.Response(200, json={"version": "0.99.0"})
        assert request.url.path == "/runs/multipart"
        self._uploads.append((request.content, request.headers["content-type"]))
        return httpx.Response(202, json={})

    def uploaded(self):
        """Every byte so far. They are not compressed, since /info does not offer it."""
        wait_for_all_tracers()
        return b"".join(body for body, _ in self._uploads)

    def clear(self):
        wait_for_all_tracers()
        self._uploads.clear()

    def traces(self):
        """The root spans, oldest first. A run's update replaces the fields that it carries."""
        wait_for_all_tracers()
        parts = [
            (part.headers[b"content-disposition"].decode().split('"')[1].split("."), json.loads(part.content))
            for upload in self._uploads
            for part in MultipartDecoder(*upload).parts
        ]
        spans = {}
        for (_, id_, *key), value in sorted(parts, key=lambda part: part[0][0] == "patch"):
            fields = {key[0]: value} if key else value
            spans.setdefault(id_, Span()).fields.update({k: v for k, v in fields.items() if v is not None})
        roots = []
        for span in sorted(spans.values(), key=lambda span: span.dotted_order):
            (spans[span.parent_run_id].children if span.parent_run_id else roots).append(span)
        return roots
