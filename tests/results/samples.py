"""Results to test with, and the way back from what a model is shown to the values."""

import json
import re
from itertools import zip_longest


def listed(items, data=None, complete=True, stop_reason=None):
    return {
        "tool": "APP_LIST",
        "data": data,
        "items": items,
        "pages": 1,
        "complete": complete,
        "stop_reason": stop_reason,
    }


def single(data):
    return {"tool": "APP_GET", "data": data}


def mail(number):
    return {
        "messageId": f"18c{number:013x}",
        "threadId": f"17b{number:013x}",
        "sender": "billing@example.com",
        "to": "accounts@example.com",
        "subject": f"Invoice {number} is ready",
        "labelIds": ["INBOX", "UNREAD"],
        "messageTimestamp": "2026-03-01T09:00:00Z",
        "messageText": "Your invoice for this month is attached. " * 11,
    }


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = {"a": [value]}
    return value


def tokens(text):
    return len(text.encode()) / 3.5


def inside(text):
    return text.partition("<app_data>")[2].removesuffix("</app_data>")


def items_in(text):
    lines = [line for line in inside(text).split("\n") if not line.startswith("other fields: ")]
    if not lines[0].startswith("fields: "):
        return [json.loads(line) for line in lines]
    fields = json.loads(lines.pop(0).removeprefix("fields: "))
    shared = json.loads(lines.pop(0).removeprefix("in every item: ")) if lines[0].startswith("in every") else {}
    copies = json.loads(lines.pop(0).partition(": ")[2]) if lines[0].startswith("same as") else {}
    rows = [shared | row_of(fields, json.loads(line)) for line in lines]
    return [row | {name: row[original] for name, original in copies.items()} for row in rows]


def row_of(fields, cells):
    row = {}
    for field, cell in zip_longest(fields, cells):
        if isinstance(field, dict):
            [(field, inner)] = field.items()
            cell = cell and [row_of(inner, member) for member in cell]
        row[field] = cell
    return row


def flat(value, prefix=""):
    """An item's values by dotted path and without nulls, which is all that a table keeps apart."""
    if isinstance(value, list):
        return {prefix: [flat(member) for member in value]}
    if not isinstance(value, dict) or not value:
        return {} if value is None else {prefix: value}
    return {path: leaf for key, child in value.items() for path, leaf in flat(child, f"{prefix}.{key}").items()}


def next_offset(text):
    found = re.search(r"Next offset=(\d+)", text.partition("\n")[0])
    return found and int(found[1])
