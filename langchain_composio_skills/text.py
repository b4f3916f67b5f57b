"""Small helpers for values that are shown to people, searched, or used as keys."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

Json = dict[str, Any]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LINKABLE = re.compile(r"((?:https?://|www\.|(?<![\w.+-])[\w.+-]{1,64}@)[^\s`]*[^\s`,;\"])", re.IGNORECASE)
_MARKUP = re.compile(r"[\\*_\[\]<>$~|&]|^[#+=-]|(?<=\d)[.)](?= )")


def digest(*parts: Any) -> str:
    """A stable key for JSON values. It is stored, so it must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def json_bytes(value: Any, *, sort_keys: bool = False) -> bytes:
    """JSON made quickly, to measure or to compare. It is not stored, so its spelling may change."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS * sort_keys)
    except TypeError:  # integers past 64 bits, lone surrogates
        return json.dumps(value, sort_keys=sort_keys).encode()


def brief(value: Any, most: int = 300) -> str:
    """JSON on one line, cut to length. Controls and direction marks are escaped, so an app cannot disguise it."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    text = text if len(text) <= most else f"{text[:most]}…"
    return re.sub(r"[^ -~]", _escape_if_invisible, text)


def plainly(value: Any, most: int = 300) -> str:
    """Like `brief`, for a reader who does not know JSON: text has no quotes, and a list has only commas."""
    if isinstance(value, list) and value:
        text = ", ".join(plainly(item, most) for item in value[:most])
    else:
        text = value if isinstance(value, str) else brief(value, most)
    text = text if len(text) <= most else f"{text[:most]}…"
    return re.sub(r"[^ -~]", _escape_if_invisible, " ".join(text.split()))


def as_markdown(line: str) -> str:
    """Markdown that shows this line as it is. Only as code is an address not made a link."""
    parts = _LINKABLE.split(line)
    parts[::2] = [_MARKUP.sub(r"\\\g<0>", part).replace("`", "&#96;") for part in parts[::2]]
    parts[1::2] = [f"`{part}`" for part in parts[1::2]]
    return "".join(parts)


def words(text: str) -> str:
    """`HTTPStatus_code` as "http status code"."""
    return " ".join(_WORD.findall(text)).lower()


def in_words(tool: str) -> str:
    """`GMAIL_SEND_EMAIL` as "Gmail: send email", and `page_oncall` as "page oncall"."""
    words = re.findall(r"[A-Za-z0-9]+", tool[:100])
    if tool.isupper() and len(words) > 1:
        return f"{words[0].capitalize()}: {' '.join(words[1:]).lower()}"
    return " ".join(words)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def decoded(value: Any) -> Any:
    """The object or array that a text spells, or else the value. Some apps hand over their JSON as text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


def leaves(value: Any) -> Iterator[tuple[str, Any]]:
    """Each plain value inside `value`, in order, with the nearest key above it."""
    stack = [("", value)]
    while stack:
        key, item = stack.pop()
        if isinstance(item, dict):
            stack += ((str(name), each) for name, each in reversed(item.items()))
        elif isinstance(item, list):
            stack += ((key, each) for each in reversed(item))
        else:
            yield key, item


def _escape_if_invisible(match: re.Match[str]) -> str:
    invisible = unicodedata.category(match[0]) in ("Cc", "Cf", "Cs", "Zl", "Zp")
    return json.dumps(match[0])[1:-1].replace("\x7f", r"\u007f") if invisible else match[0]
