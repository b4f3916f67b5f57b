"""What the built-in apps share: methods declared as tools, and pages that cost their own size, not the list's."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from ..catalog import AppError, File, Json, Tool

if TYPE_CHECKING:
    from ..world import Call

Method = TypeVar("Method", bound=Callable[[Any, Json], Json])

READ = ("readOnlyHint", "idempotentHint", "openWorldHint")
CREATE = ("createHint", "openWorldHint")


class Toolkit:
    """The tools of one app, each a method of the object that holds a user's data."""

    def __init__(self, slug: str, attribute: str) -> None:
        self.slug = slug
        self.attribute = attribute
        self.tools: list[Tool] = []

    def tool(self, slug: str, description: str, schema: Json, tags: Sequence[str] = ()) -> Callable[[Method], Method]:
        def register(method: Method) -> Method:
            def run(call: "Call") -> Json:
                apps = call.world.apps(call.session.user_id)
                with apps.lock:
                    data = method(getattr(apps, self.attribute), call.arguments)
                offer = partial(call.world.storage.offer, call.origin)
                return {name: offer(value) if isinstance(value, File) else value for name, value in data.items()}

            self.tools.append(Tool(slug, self.slug, description, schema, run, tags, keywords=description))
            return method

        return register


def unimplemented(what: str) -> AppError:
    """To ignore a filter would let a test pass on rows that the real app leaves out."""
    return AppError(f"FakeComposio does not implement {what}. Leave it out, or give the tool a handler with add_tool.")


def refuse_filters(arguments: Json, *names: str, **defaults: Any) -> None:
    """Refuse these arguments of the real tool, unless they are empty or at their default."""
    for name in (*names, *defaults):
        if arguments.get(name) and arguments[name] != defaults.get(name):
            raise unimplemented(f"the argument {name!r}")


def page(
    items: Sequence[Json],
    cursor: str | None,
    size: int,
    keep: Callable[[Json], bool] = lambda item: True,
    *,
    backwards: bool = False,
) -> tuple[list[Json], str]:
    """Up to `size` kept items from `cursor` on, and the next cursor, which is empty at the end."""
    if cursor and not re.fullmatch("pos[0-9a-f]+", cursor):
        raise AppError("invalid_cursor: pass the value that the previous page returned")
    start = int(cursor.removeprefix("pos"), 16) if cursor else None
    positions = range(len(items))[start :: -1 if backwards else 1]
    size = max(size, 1)
    found = list(islice((at for at in positions if keep(items[at])), size + 1))
    return [items[at] for at in found[:size]], f"pos{found[size]:06x}" if len(found) > size else ""


class Index:
    """Finds items by a key, in a list that tests are free to change."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._positions: dict[Any, int] = {}

    def find(self, items: Sequence[Json], value: Any) -> Json:
        at = self._positions.get(value, len(items))
        if at >= len(items) or items[at][self._key] != value:
            self._positions = {item[self._key]: at for at, item in enumerate(items)}
        if value not in self._positions:
            raise AppError(f"Not found: nothing has the {self._key} {value!r}", 404)
        return items[self._positions[value]]
