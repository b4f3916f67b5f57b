"""What can be told about SQL from its tokens. Nothing here decides what is allowed: SQLite's authorizer does."""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|'(?P<text>(?:[^']|'')*+)'
    |:(?P<parameter>\w+)
    |"(?P<double>(?:[^"]|"")*+)"|`(?P<tick>(?:[^`]|``)*+)`|\[(?P<square>[^\]\[]*+)\]
    |(?P<word>[\w$\x80-\U0010ffff]+)|\(\s*\*\s*\)|(?P<star>\*)""",
    re.VERBOSE | re.DOTALL,
)


class Statement(NamedTuple):
    sql: str
    """With "name" respelt `name`, which SQLite never takes for a string when there is no such column."""
    names: set[str]
    """Keywords and identifiers, in lower case."""
    all_columns: bool
    """Whether it may use columns that it does not name."""
    parameters: set[str]
    """The names that it takes as `:name`."""
    unbound: str
    """With NULL for each parameter, for where SQLite allows none."""


def parse(sql: str) -> Statement:
    names: set[str] = set()
    parameters: set[str] = set()

    def visit(token: re.Match[str]) -> str:
        if token["parameter"]:
            parameters.add(token["parameter"])
        if token["double"] is not None:
            name = token["double"].replace('""', '"')
            names.add(name.lower())
            return "`" + name.replace("`", "``") + "`"
        if found := (token["tick"] or "").replace("``", "`") or token["square"] or token["word"] or token["star"]:
            names.add(found.lower())
        return token[0]

    strict = _TOKEN.sub(visit, sql)
    unbound = _TOKEN.sub(lambda token: " NULL " if token["parameter"] else token[0], strict)
    return Statement(strict, names, not names.isdisjoint({"*", "natural"}), parameters, unbound)


def split_texts(sql: str) -> tuple[list[str], str]:
    """A statement's string literals, and the rest of it without them and its comments."""
    texts = [token["text"].replace("''", "'") for token in _TOKEN.finditer(sql) if token["text"]]
    return texts, _TOKEN.sub(lambda token: "''" if token["text"] else " " if token["comment"] else token[0], sql)
