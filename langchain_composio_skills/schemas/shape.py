"""What one value may be, with no references and one spelling for each idea.

What the model is shown and what its arguments are checked against both come from this tree, so they cannot drift
apart.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jsonschema

from langchain_composio_skills.schemas import blanks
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
        return blanks.null_has_meaning(self.description, is_container=is_container) or any(
            option.null_has_meaning for option in self.options
        )

    @cached_property
    def null_entry_has_meaning(self) -> bool:
        """Whether the description asks for null as the value of an undeclared key."""
        return blanks.null_entry_has_meaning(self.description)

    @cached_property
    def empty_has_meaning(self) -> bool:
        """Whether the empty string is a value here, or the description says that it is."""
        if blanks.empty_has_meaning(self.description):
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
