"""Names that every model provider accepts, since one illegal name makes a provider refuse the whole request.

Gemini's rules are the narrowest. Names depend on nothing but their input, so they hold across processes and resumes.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

TITLE_ALIAS = "title_"
"""A second name for a property named `title`, which Gemini's client treats specially."""

_MAX_LENGTH = 64
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_PROPERTY_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


def tool_name(slug: str) -> str:
    """The name to bind a tool under: its slug where that is legal."""
    return slug if _TOOL_NAME.fullmatch(slug) else _with_digest(slug)


def property_names(names: Iterable[str]) -> dict[str, str]:
    """The bound name of each of an object's properties. None is another's real name, so either can be read back."""
    plain = {name: name if _PROPERTY_NAME.fullmatch(name) else _plain(name) for name in names}
    uses = Counter(plain.values())
    return {
        name: bound if len(bound) <= _MAX_LENGTH and (bound == name or uses[bound] == 1) else _with_digest(name)
        for name, bound in plain.items()
    }


def _plain(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")
    return plain if plain[:1].isalpha() else f"_{plain}"


def _with_digest(name: str) -> str:
    """Shortened in the middle, as long names tend to differ at the end."""
    plain, digest = _plain(name), hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    if len(plain) + len(digest) >= _MAX_LENGTH:
        plain = f"{plain[:24]}_{plain[-30:]}"
    return f"{plain}_{digest}"
