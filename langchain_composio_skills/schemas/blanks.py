"""Whether an argument's description gives null or the empty string a meaning, as in "send null to clear it".

Models fill optional arguments with both when they mean to leave them out, and schemas seldom declare the cases in which
an app wants one. The description is then the only evidence.
"""

import re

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
