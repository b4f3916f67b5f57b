"""What can be told about SQL from its tokens. Nothing here decides what is allowed: SQLite's authorizer does."""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|'(?:[^']|'')*+'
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


def parse(sql: str) -> Statement:
    names: set[str] = set()

    def visit(token: re.Match[str]) -> str:
        if token["double"] is not None:
            name = token["double"].replace('""', '"')
            names.add(name.lower())
            return "`" + name.replace("`", "``") + "`"
        if found := (token["tick"] or "").replace("``", "`") or token["square"] or token["word"] or token["star"]:
            names.add(found.lower())
        return token[0]

    strict = _TOKEN.sub(visit, sql)
    return Statement(strict, names, not names.isdisjoint({"*", "natural"}))
