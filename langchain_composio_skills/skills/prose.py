"""What the prose of a plan says: whether a step is required, and which tools and apps a sentence names."""

import re
from collections.abc import Collection

_TAG = re.compile(r"\W*(?:(?:step\s*)?\d+\W*)?(required|optional)\b([^:]*)", re.IGNORECASE)
_CONDITION = re.compile(r"\b(if|when|unless|for|only|fallback)\b", re.IGNORECASE)
_OPENS_WITH_CONDITION = re.compile(r":\s*(if|when|unless)\b", re.IGNORECASE)
_SLUG = re.compile(r"(?<![\w.=])_?[A-Z0-9]*[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
_LEADS_TO_TOOL = re.compile(r"(?:\b(?:us(?:e|ing)|via|call(?:ing)?|run|before)\s+|^\[)`?$", re.IGNORECASE)

# Composio has no list of toolkits in a search reply. These names are common and are not also ordinary words.
_WELL_KNOWN_APPS = (
    "airtable asana bitbucket calendly clickup cloudflare confluence discord dropbox figma github gitlab gmail "
    "googlecalendar googledocs googledrive googlesheets hubspot jira linkedin mailchimp notion outlook pagerduty "
    "reddit salesforce shopify slack stripe supabase trello twitter youtube zendesk"
)


def read_tags(step: str) -> tuple[bool, bool]:
    """Whether a step calls itself required, and whether it holds only under a condition."""
    tag = _TAG.match(step)
    if not tag:
        return False, False
    conditional = _CONDITION.search(tag[2][:80]) or _OPENS_WITH_CONDITION.match(step, tag.end())
    return tag[1].lower() == "required", bool(conditional)


def is_optional(step: str) -> bool:
    """Whether a step calls itself optional. Some call themselves nothing."""
    return bool(_TAG.match(step)) and not read_tags(step)[0]


def named_tools(text: str, slugs: Collection[str], toolkits: Collection[str]) -> tuple[str, ...]:
    """The tools in a sentence, in order, leaving out constants such as USER_ENTERED that look like slugs."""
    prefixes = tuple(f"{toolkit.upper()}_" for toolkit in toolkits)
    return tuple(dict.fromkeys(word for word in _SLUG.findall(text) if word in slugs or word.startswith(prefixes)))


def introduced_tools(text: str) -> list[str]:
    """Words that the sentence itself presents as tools, as in "using ACME_FIND_THING"."""
    words = [match for match in _SLUG.finditer(text) if match[0].count("_") > 1]
    return [match[0] for match in words if _LEADS_TO_TOOL.search(text, 0, match.start())]


def named_apps(text: str, toolkits: Collection[str] = ()) -> list[str]:
    """The well-known apps and given toolkits that a sentence names, however it spaces or capitalises them."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    spelled = {*words, *map(str.__add__, words, words[1:])}
    spelled |= {f"{word}s" for word in spelled if word.startswith("google")}
    return [app for app in dict.fromkeys([*toolkits, *_WELL_KNOWN_APPS.split()]) if app.replace("_", "") in spelled]
