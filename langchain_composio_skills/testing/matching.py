"""Word matching in place of the service's semantic search: repeatable, and loose enough for a real model's phrasing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from .catalog import Skill, Tool

_FILLER = "a an and are as at be by for from google in into is it its me my of on or that the their to using via with"
_VERBS = {
    "read": "list fetch get search find retrieve show count summarize summarise look lookup check export collect view",
    "send": "post notify announce tell share reply forward",
    "create": "make file compose new",
    "append": "add insert write log save",
    "archive": "modify mark",
    "schedule": "",
    "delete": "remove",
    "update": "edit change",
}
_NOUNS = {"email": "mail inbox", "googlesheet": "sheet spreadsheet", "repository": "repo repositorie"}
_MEANINGS = {word: meaning for meaning, words in (_VERBS | _NOUNS).items() for word in words.split()}
_IMPLIED_APPS = {"email": "gmail", "channel": "slack", "issue": "github", "repository": "github"}
_SKIPPED = frozenset(_FILLER.split())


@dataclass(frozen=True)
class _Phrase:
    spelled: frozenset[str]
    words: frozenset[str]
    verb: str | None


@lru_cache(maxsize=8192)
def _phrase(text: str) -> _Phrase:
    spelled = [word for word in re.findall(r"[^\W_]+", text.lower()) if word not in _SKIPPED]
    words = [_MEANINGS.get(stem, stem) for stem in (word.removesuffix("s") for word in spelled)]
    return _Phrase(frozenset(spelled), frozenset(words), next((word for word in words if word in _VERBS), None))


def _names(query: _Phrase, toolkit: str) -> bool:
    return _phrase(toolkit).words <= query.words


def _score(query: _Phrase, tool: Tool) -> float:
    name, description = _phrase(tool.slug), _phrase(tool.keywords or tool.description)
    shared = query.words & (name.words | description.words)
    if not shared - _VERBS.keys() and not name.words <= query.words:
        return 0
    return (
        len(shared)
        + len(query.words & name.words)
        + 3 * _names(query, tool.toolkit)
        + 2 * any(_IMPLIED_APPS.get(word) == tool.toolkit for word in query.words)
        + 4 * (query.verb is not None and query.verb in (name.verb, description.verb))
        + sum(0.25 if _phrase(word).verb else 0.75 for word in query.spelled & name.spelled)
        - len(name.words - query.words) / len(name.words)
    )


def rank_tools(use_case: str, tools: Sequence[Tool]) -> list[Tool]:
    """The tools that share more than a verb with the use case, best first."""
    query = _phrase(use_case)
    scores = {tool: _score(query, tool) for tool in tools}
    return sorted((tool for tool in tools if scores[tool] > 0), key=lambda tool: -scores[tool])


def match_tools(use_case: str, tools: Sequence[Tool]) -> Skill:
    """An answer with no plan: the best tool, the best of each other app named, and a few of their neighbours."""
    ranked, query = rank_tools(use_case, tools), _phrase(use_case)
    best: dict[str, str] = {}
    for tool in ranked:
        if not best or _names(query, tool.toolkit):
            best.setdefault(tool.toolkit, tool.slug)
    related = [tool.slug for tool in ranked if tool.toolkit in best and tool.slug != best[tool.toolkit]]
    return Skill(use_case, list(best.values()), related[:4])


def match_skill(use_case: str, skills: Sequence[Skill], tools: Sequence[Tool]) -> Skill | None:
    """The closest skill, the later on a tie. It fits if the query has all its words, or half and the same best tool."""
    query = _phrase(use_case)

    def fits(skill: Skill) -> bool:
        own = _phrase(skill.use_case)
        if own.words <= query.words:
            return True
        if (own.verb and own.verb not in query.words) or 2 * len(own.words & query.words) < len(own.words):
            return False
        return rank_tools(use_case, tools)[:1] == rank_tools(skill.use_case, tools)[:1]

    def closeness(skill: Skill) -> tuple[bool, bool, int]:
        own = _phrase(skill.use_case)
        return own.words == query.words, own.verb == query.verb, len(own.words & query.words)

    return max(filter(fits, reversed(skills)), key=closeness, default=None)
