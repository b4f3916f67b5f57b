"""The part of Gmail's search language that the fake implements. The rest is refused."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from ..catalog import Json
from .base import unimplemented

Test = Callable[[Json], bool]

_TERM = re.compile(r'(-?)(?:([A-Za-z_]\w*):(?=\S))?(?:"([^"]*)"|(\S+))')
_FIELDS = {"from": "sender", "to": "to", "subject": "subject"}


def parse(query: str, me: str) -> list[Test]:
    """The tests that a message must all pass. `me` is the user's own address."""
    tests = []
    for term in _TERM.finditer(query):
        negated, operator, phrase, word = term.groups("")
        if word in ("OR", "|", "AROUND") or re.search(r"[(){}*]", word):
            raise unimplemented(f"{term[0]!r} in a Gmail query")
        if term[0] != "AND":
            test = _test(operator.lower(), (phrase or word).lower(), me)
            tests.append(_negation(test) if negated else test)
    return tests


def has_label(label: str) -> Test:
    return lambda message: label.upper() in map(str.upper, message["labelIds"])


def _negation(test: Test) -> Test:
    return lambda message: not test(message)


def _test(operator: str, value: str, me: str) -> Test:
    match operator, value:
        case "", _:
            return lambda message: any(value in message[name].lower() for name in ("sender", "subject", "messageText"))
        case "from" | "to", "me":
            return _test(operator, me, me)
        case "from" | "to" | "subject", _:
            return lambda message: value in message[_FIELDS[operator]].lower()
        case "is", "read":
            return _negation(has_label("UNREAD"))
        case "in", "anywhere":
            return lambda message: True
        case ("is", "unread" | "starred" | "important") | ("in" | "label", _):
            return has_label(value)
        case "has", "attachment":
            return lambda message: bool(message["attachmentList"])
        case "after", _:
            moment = _moment(value)
            return lambda message: datetime.fromisoformat(message["messageTimestamp"]) >= moment
        case "before", _:
            return _negation(_test("after", value, me))
    raise unimplemented(f"'{operator}:{value}' in a Gmail query")


def _moment(value: str) -> datetime:
    """A date such as 2025/12/31, taken in UTC, or Unix seconds."""
    try:
        if value.isdigit():
            return datetime.fromtimestamp(int(value), UTC)
        return datetime.strptime(value.replace("-", "/"), "%Y/%m/%d").replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        raise unimplemented(f"the date {value!r} in a Gmail query") from None
