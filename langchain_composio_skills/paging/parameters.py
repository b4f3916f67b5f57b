"""What a schema says about each argument. Limits and bases are more often in the description than in keywords."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from langchain_composio_skills.paging.paths import snake, whole_number

_HOLDER = re.compile(r"pag(e|ing|ination)(_(info|options|params))?|cursor|options|params|query|body|request|variables")
_NUMBER = r"(\d{1,3}(?:,\d{3})+|\d+)"
_MAXIMUM = re.compile(
    rf"(?:\b[01]|\(\d+) ?(?:-|\u2013|\.\.+|to|and) ?{_NUMBER}"
    rf"|(?:\bmax(?:imum)?(?: (?:allowed|value|limit|page size|of|is))*|up to|at most|exceed|capped at|<=|\u2264)"
    rf"[ :=`'(]*{_NUMBER}"
)
_MINIMUM = re.compile(r"\bmin(?:imum)?(?: (?:value|of|is))*[ :=]*(\d+)|\((\d+) ?- ?\d+\)")
_FROM = (
    r"\b(?:{0})[- ](?:based|index)|first page is `?(?:{0})\b"
    r"|(?:start|begin)\w* (?:at|from|with|is) (?:page |index )?`?(?:{0})\b"
)
_FROM_ZERO, _FROM_ONE = re.compile(_FROM.format("0|zero")), re.compile(_FROM.format("1|one"))
_DEFAULT = re.compile(rf"default(?:s| value)?(?: is| to| of)?[ :=`'(]*{_NUMBER}")


@dataclass(frozen=True)
class Parameter:
    path: tuple[str, ...]
    schema: dict[str, Any]
    required: bool = False

    @property
    def name(self) -> str:
        return snake(self.path[-1])

    @property
    def description(self) -> str:
        return str(self.schema.get("description") or "")

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.description.lower()) is not None

    @property
    def types(self) -> set[str]:
        declared = self.schema.get("type")
        return {kind for kind in (declared if isinstance(declared, list) else [declared]) if isinstance(kind, str)}

    @property
    def numeric(self) -> bool:
        return bool(self.types & {"integer", "number"})

    @property
    def textual(self) -> bool:
        return "string" in self.types and not self.numeric

    @property
    def scalar(self) -> bool:
        takes_words_only = bool(self.schema.get("enum")) and not self.choices
        return (self.numeric or self.textual or not self.types) and not takes_words_only

    @property
    def default(self) -> int | None:
        declared = whole_number(self.schema.get("default"))
        return self._described(_DEFAULT) if declared is None else declared

    @property
    def minimum(self) -> int | None:
        declared = self._bound("minimum", "exclusiveMinimum", 1)
        return self._described(_MINIMUM) if declared is None else declared

    @property
    def maximum(self) -> int | None:
        bounds = (self._bound("maximum", "exclusiveMaximum", -1), self._described(_MAXIMUM))
        return min((bound for bound in bounds if bound and bound > 0), default=None)

    @property
    def choices(self) -> list[int]:
        listed = self.schema.get("enum")
        return sorted(n for n in map(whole_number, listed if isinstance(listed, list) else []) if n)

    @property
    def base(self) -> int | None:
        """The number of the first page or item, where the schema tells."""
        text = self.description.lower()
        if _FROM_ZERO.search(text) and not self.minimum:
            return 0
        if _FROM_ONE.search(text):
            return 1
        return self.default if self.default in (0, 1) else None

    def _described(self, pattern: re.Pattern[str]) -> int | None:
        match = pattern.search(self.description.lower())
        return whole_number(match[match.lastindex or 0].replace(",", "")) if match else None

    def _bound(self, inclusive: str, exclusive: str, step: int) -> int | None:
        limit = whole_number(self.schema.get(exclusive))
        return whole_number(self.schema.get(inclusive)) if limit is None else limit + step


def parameters(schema: Any) -> list[Parameter]:
    """The top-level arguments, then those inside an object that holds paging or the whole request."""
    top = list(_properties(schema, schema, ()))
    holders = [parameter for parameter in top if _HOLDER.fullmatch(parameter.name)]
    return top + [inner for holder in holders for inner in _properties(holder.schema, schema, holder.path)]


def _properties(schema: Any, root: Any, path: tuple[str, ...]) -> Iterator[Parameter]:
    if isinstance(schema, dict) and isinstance(properties := schema.get("properties"), dict):
        required = schema.get("required")
        for key, declared in properties.items():
            if key and isinstance(key, str):
                yield Parameter((*path, key), _flatten(declared, root), isinstance(required, list) and key in required)


def _flatten(schema: Any, root: dict[str, Any], depth: int = 3) -> dict[str, Any]:
    """One schema out of a reference or a union, which is how optional arguments are often written."""
    if not isinstance(schema, dict) or not depth:
        return {}
    if isinstance(reference := schema.get("$ref"), str):
        target: Any = root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return _flatten(target, root, depth - 1) | schema
    options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    for option in options if isinstance(options, list) else []:
        if isinstance(option, dict) and option.get("type") != "null":
            return _flatten(option, root, depth - 1) | schema
    return schema
