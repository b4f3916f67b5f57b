"""What one value may be, with no references and one spelling for each idea.

What the model is shown and what its arguments are checked against both come from this tree, so they cannot drift
apart. Models fill optional arguments with null or the empty string when they mean to leave them out, so those have a
meaning only if the description gives them one, as in "send null to clear it".
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jsonschema

from langchain_composio_skills.schemas.names import TITLE_ALIAS

Json = dict[str, Any]

TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
JSON_TYPES: dict[type, str] = dict(zip((str, int, float, bool, dict, list, type(None)), TYPES, strict=True))
_FREE_TEXT_FORMATS = (None, "", "string", "text", "textarea", "html", "markdown", "password", "byte", "binary")


@dataclass(eq=False)
class Shape:
    """With `options` the value is any one of them, and the other constraints are unset."""

    types: tuple[str, ...] = ()
    """Empty allows every type."""
    options: tuple[Shape, ...] = ()
    properties: dict[str, Shape] = field(default_factory=dict)
    bound_names: dict[str, str] = field(default_factory=dict)
    """What the model calls each property."""
    required: tuple[str, ...] = ()
    others: Shape | None = None
    """The values of undeclared keys; None refuses such keys."""
    items: Shape | None = None
    rules: Json = field(default_factory=dict)
    """The keywords that `jsonschema` checks on the value itself: enum, bounds, pattern..."""
    is_file: bool = False
    notes: Json = field(default_factory=dict)
    """The keywords that only inform: description, default, examples, format."""

    @cached_property
    def real_names(self) -> dict[str, str]:
        alias = {TITLE_ALIAS: "title"} if "title" in self.bound_names else {}
        return alias | {bound: real for real, bound in self.bound_names.items()}

    @cached_property
    def description(self) -> str:
        description = self.notes.get("description")
        return description.strip() if isinstance(description, str) else ""

    @cached_property
    def null_has_meaning(self) -> bool:
        """Whether the description asks for null, whatever the types say."""
        is_container = bool({"object", "array"} & set(self.types))
        return null_has_meaning(self.description, is_container=is_container) or any(
            option.null_has_meaning for option in self.options
        )

    @cached_property
    def null_entry_has_meaning(self) -> bool:
        """Whether the description asks for null as the value of an undeclared key."""
        return null_entry_has_meaning(self.description)

    @cached_property
    def empty_has_meaning(self) -> bool:
        """Whether the empty string is a value here, or the description says that it is."""
        if empty_has_meaning(self.description):
            return True
        if self.options:
            return any(option.empty_has_meaning for option in self.options)
        is_text = not self.types or "string" in self.types
        return is_text and self.notes.get("format") in _FREE_TEXT_FORMATS and self.validator.is_valid("")

    @cached_property
    def allows_null(self) -> bool:
        if self.options:
            return any(option.allows_null for option in self.options)
        return not self.types or "null" in self.types

    @cached_property
    def settled_types(self) -> frozenset[type]:
        """The Python types whose every value is valid here."""
        scalars = () if self.rules or self.options else (str, int, bool, type(None))
        types = {*self.types, "integer"} if "number" in self.types else self.types or TYPES
        return frozenset(scalar for scalar in scalars if JSON_TYPES[scalar] in types)

    @cached_property
    def validator(self) -> jsonschema.Draft202012Validator:
        return jsonschema.Draft202012Validator(self.rules)


ANYTHING = Shape()
ANYTHING.others = ANYTHING

_CLAUSE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.;](?:\s|$)|\n|,(?: or| and)? (?=omit|leave)")
_NULL = re.compile(r"(?i:\bnull\b)|\bNone\b")
_EMPTY = re.compile(r"""\b(empty|blank) (string|value)|(?<!\w)(""|'')""", re.IGNORECASE)
_EFFECT = re.compile(
    r"\b(clear|remov|delet|eras|reset|unset|un(assign|link|schedul|snooz)|detach|dis(abl|associat|connect)|block"
    r"|turns? off|revok|cancel|means|for no(ne)?\b|(null|None)\W* to \w)",
    re.IGNORECASE,
)
_NO_EFFECT = re.compile(
    r"\b(not|never|cannot|n't)( \w+){0,2} \W?(null|None|an? empty)"
    r"|\b(omit(ted)?|not (set|provided)|unset|left out)\W* or\b|\bor (omit|not (set|provided)|left out)"
    r"|\b(unchanged|ignored|filtered out|None means|in (\w+ )?responses?|returns? null)\b",
    re.IGNORECASE,
)
_OF_ENTRIES = re.compile(
    r"\b(entry|entries|its value|values|keys?|cells?|propert(y|ies))\b|\bset `\w+` to", re.IGNORECASE
)


def null_has_meaning(description: str, *, is_container: bool) -> bool:
    """For the value itself. What is said of a container's entries does not count."""
    return any(not (is_container and _OF_ENTRIES.search(clause)) for clause in _meanings(description, _NULL))


def null_entry_has_meaning(description: str) -> bool:
    """For an entry of the map that is described, as in "to delete a file, set its value to null"."""
    return any(_OF_ENTRIES.search(clause) for clause in _meanings(description, _NULL))


def empty_has_meaning(description: str) -> bool:
    return bool(_meanings(description, _EMPTY))


def _meanings(description: str, blank: re.Pattern[str]) -> list[str]:
    clauses = filter(blank.search, _CLAUSE_END.split(description))
    return [clause for clause in clauses if _EFFECT.search(clause) and not _NO_EFFECT.search(clause)]
