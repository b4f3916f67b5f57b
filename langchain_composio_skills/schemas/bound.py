"""Rewrites a portable schema so that it means the same after every provider's converter, in few tokens.

OpenAI's and Anthropic's clients pass a schema on as it is. Gemini's rebuilds it, and this form is what survives:

- The client drops defaults, bounds, patterns and formats. They are said in the description, unless it has them.
- Vertex refuses `anyOf` beside any other key. The description goes on the first option.
- The client makes a nested object's fields required, and keeps only one option of an array's items. Both are wrapped
  in an `anyOf` of one option, which it leaves alone.
- The client turns a free-form object into a string. The description asks for JSON, which `Schema.check` decodes.
- The client marks a value as nullable only for `anyOf` with null. That is used where null clears a value.
- The client adds a description to any property named `title`. One that needs `anyOf` is bound under an alias.

Descriptions are paid for on every turn, so the sentences that a model cannot act on are taken out. Only whole sentences
of a known kind go, and nothing is cut for its length: the last one is often the one that says why a call will go wrong.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from langchain_composio_skills.schemas.names import TITLE_ALIAS
from langchain_composio_skills.schemas.portable import compact, described
from langchain_composio_skills.schemas.shape import null_has_meaning
from langchain_composio_skills.text import Json

_NULL = {"type": "null"}
_KEPT = ("type", "enum", "required")
_UNITS = {"imum": "", "Length": " characters", "Items": " items", "Properties": " keys"}
_SAYS_MIN = r"(\bmin|at least|between|from|>=|≥)[^.]{{0,30}}?{0}|{0} ?(-|\u2013|to) ?\d"
_SAYS_MAX = r"(\bmax|at most|up to|\bcap\b|between|exceed|<=|≤)[^.]{{0,40}}?{0}|\d ?(-|\u2013|to) ?{0}"
_SAYS_DEFAULT = r"\bdefault(s| value)?( is| to| of)?\W{{1,4}}{0}|{0}\W{{1,4}}(by |the )?default\b(?!s|\W{{1,3}}\w)"
_SAYS_DATE_FORMAT = re.compile(r"ISO[ -]?8601|RFC[ -]?3339|date-time|\d{4}-\d\d-\d\dT|YYYY", re.IGNORECASE)


def bound_parameters(root: Json) -> Json:
    """The `parameters` of a tool definition, from their portable schema."""
    return _value(root) | ({} if root["properties"] else {"properties": {}})


def _value(schema: Json) -> Json:
    if "anyOf" in schema:
        first, *others = _options(schema)
        shared = {"default": schema["default"]} if "default" in schema else {}
        return {"anyOf": [_value(option) for option in (first | shared, *others)]}
    description = trimmed(schema.get("description", ""))
    bound = {key: schema[key] for key in _KEPT if key in schema}
    if "items" in schema:
        bound["items"] = _value(schema["items"])
    if schema.get("properties"):
        said: set[str] = set()
        properties = {name: _property(child, said) for name, child in schema["properties"].items()}
        names = {name: name for name in properties}
        if _NULL not in properties.get("title", {}).get("anyOf", [_NULL]) and TITLE_ALIAS not in names:
            names["title"] = TITLE_ALIAS
        bound["properties"] = {names[name]: child for name, child in properties.items()}
        if "required" in bound:
            bound["required"] = [names[name] for name in bound["required"]]
    return described(bound, description, *_constraints(schema, description))


def _property(schema: Json, said: set[str]) -> Json:
    bound = _value(schema | {"description": of_argument(schema.get("description", ""), said)})
    if "anyOf" in bound.get("items", {}) or len(bound.get("properties", ())) > len(bound.get("required", ())):
        return {"anyOf": [bound]}
    description = bound.get("description", "")
    if bound.get("type") == "object" and "properties" not in bound and "JSON object" not in description:
        return described(bound, description, "A JSON object.")
    if bound.get("type") not in (None, "object", "array") and null_has_meaning(description, is_container=False):
        return {"anyOf": [bound, _NULL]}
    return bound


def _options(schema: Json) -> list[Json]:
    """The options of a choice and of the choices within it, each one's description going to its first."""
    if "anyOf" not in schema:
        return [schema]
    first, *others = [option for choice in schema["anyOf"] for option in _options(choice)]
    return [described(first, schema.get("description", ""), first.get("description", "")), *others]


def _constraints(schema: Json, description: str) -> list[str]:
    """Sentences for the keywords that Gemini's client drops, apart from those that go without saying."""

    def is_unsaid(pattern: str, value: Any) -> bool:
        spelt = re.escape(value if isinstance(value, str) else compact(value))
        return not re.search(pattern.format(rf"(?<![\w.]){spelt}(?![.,]?\w)"), description, re.IGNORECASE)

    sentences = []
    for suffix, unit in _UNITS.items():
        least, most = schema.get(f"min{suffix}"), schema.get(f"max{suffix}")
        if least is not None and (least > 1 or not unit) and is_unsaid(_SAYS_MIN, least):
            sentences.append(f"Min {least}{unit}.")
        if most is not None and is_unsaid(_SAYS_MAX, most):
            sentences.append(f"Max {most}{unit}.")
    if schema.get("default", False) is not False and is_unsaid(_SAYS_DEFAULT, schema["default"]):
        sentences.append(f"Default {compact(schema['default'])}.")
    if "format" in schema and not _SAYS_DATE_FORMAT.search(description):
        sentences.append("Format: RFC 3339.")
    if schema.get("pattern", "") not in description:
        sentences.append(f"Pattern: {schema['pattern']}")
    return sentences


_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)(?=\s+[A-Z*])")
_LONGEST = 200
"""A longer sentence is likely to be a list that lacks its full stops, and to say several things."""
_SPACES = re.compile(r"(?<=\S ) +| +(?=\n)|(?<=\n)\n+")
_LINK = re.compile(r"\[([^\]]{12,})\]\(https?://(?:docs|developers?|learn|help|support)\.[^)\s]*\)")
_NEEDLESS = re.compile(
    r"""
    # What the schema says, or goes without saying.
    ^(optional|defaults?\ (to|is)\ `?false`?|((this|the)\ (field|name)\ is\ )?not\ case[- ]sensitive)\.$
    # Pages that the model cannot open. One that names a syntax or a list of values stays, as the model may know it.
    | ^for\ more\ (information|details),\ see\ "?\[[^\]]*\]\(http[^)\s]*\)\.?"?\.?$
    | ^(?=.*paginat)(for\ \w+\ \w+,\ )?(see|refer\ to)\ [^:]*(https?://\S*)?[^:]*\.$
    # Retries, which the gateway makes.
    | \b(apply|use|requires?|implement)\ exponential\ backoff | \bhonor\ (the\ )?`?Retry-After
    # Other names for an argument, which the check of arguments refuses.
    | ^(you\ can\ )?(also\ )?(accepts|use)\ '.*\ as\ (an\ alias|aliases|the\ parameter\ name)(\ for\ this\ \w+)?\.$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_RULE_OF_SEVERAL = re.compile(r"((At least|Exactly|Only) one of|Either)(?!.*\bthis\b).*\bmust be\b")
_REPLACED = re.compile(r"\W*deprecated\b.*\b(use|instead|in favou?r)\b", re.IGNORECASE)


@lru_cache(maxsize=1024)
def trimmed(description: str) -> str:
    return _LINK.sub(r"\1", _without(_SPACES.sub("", description), _NEEDLESS.search))


def of_argument(description: str, said: set[str]) -> str:
    """Of an argument that the app has replaced with another, only that is said.

    Apps copy a rule such as "either a or b must be given" to each argument that it names. It is kept the first time,
    and `said` collects the rules of one object.
    """

    def is_repeat(sentence: str) -> bool:
        known = sentence in said
        if _RULE_OF_SEVERAL.match(sentence):
            said.add(sentence)
        return known

    first = _BETWEEN_SENTENCES.split(description, maxsplit=1)[0]
    return first if _REPLACED.match(first) else _without(description, is_repeat)


def _without(description: str, is_needless: Callable[[str], object]) -> str:
    sentences = _BETWEEN_SENTENCES.split(description)
    return "".join(s for s in sentences if len(s) > _LONGEST or "\n" in s.strip() or not is_needless(s.strip())).strip()
