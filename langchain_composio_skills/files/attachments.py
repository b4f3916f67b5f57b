"""How a local file stands in a call's arguments until it is uploaded.

Each upload gets a new key, so the key cannot identify a write. The content's hash does, in the approval, the journal
and `skill_calls`.
"""

from collections.abc import Callable
from typing import Any, cast

from typing_extensions import TypedDict


class Attachment(TypedDict):
    name: str
    mimetype: str
    size: int
    sha256: str


def map_attachments(value: Any, change: Callable[[Attachment], Any]) -> Any:
    """A copy of the value, with each attachment in it changed."""
    if isinstance(value, list):
        return [map_attachments(each, change) for each in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == Attachment.__required_keys__ and isinstance(value["name"], str):
        return change(cast("Attachment", value))
    return {name: map_attachments(each, change) for name, each in value.items()}


def attachments_in(value: Any) -> list[Attachment]:
    found: list[Attachment] = []
    map_attachments(value, found.append)
    return found


def with_names(value: Any) -> Any:
    """The value as an asker writes it, with a name for each attachment."""
    return map_attachments(value, lambda file: file["name"])
