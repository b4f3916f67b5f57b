"""How a tool pages. Detection produces the same record that users write where detection fails."""

from dataclasses import dataclass
from typing import Literal, get_args

Style = Literal["cursor", "page", "offset", "last_id", "next_url", "none"]
Place = str | tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Paging:
    """How one tool pages. What is left out is worked out from the tool's schema and its replies.

    `_param` fields name arguments and `_path` fields name places in the reply. Both are dotted strings, or tuples
    of keys where a key has a dot in it: `("@odata.nextLink",)`.
    """

    style: Style
    """What `param` takes: a token, a page number, a number of items to skip, the last item's id, or a token found
    inside the next page's URL. `"none"` turns paging off."""
    param: Place | None = None
    """The argument that selects a page. Required unless `style` is `"none"`."""
    size_param: Place | None = None
    """The argument that sets the page size."""
    page_size: int | None = None
    """How many items to ask for at a time."""
    first_page: int | None = None
    """The number of the first page, or the offset of the first item: 0 or 1."""
    items_path: Place | None = None
    """The list."""
    next_path: Place | None = None
    """The next token, page number, offset or URL. Where it is absent or empty, the list has ended."""
    has_more_path: Place | None = None
    """A flag that is true while there is more. Names such as `isLast` and `done` are read the other way round."""
    total_path: Place | None = None
    """The exact number of items in the whole list."""

    def __post_init__(self) -> None:
        if self.style not in get_args(Style):
            raise ValueError(f"Paging style {self.style!r} is unknown; use one of {', '.join(get_args(Style))}.")
        if self.style == "none" and self.param is not None:
            raise ValueError("Paging style 'none' takes no param; remove it or choose another style.")
        if self.style != "none" and self.param is None:
            raise ValueError(f"Paging style {self.style!r} needs param, the argument that selects a page.")
        for name in ("param", "size_param", "items_path", "next_path", "has_more_path", "total_path"):
            place = getattr(self, name)
            if place is not None and not _is_place(place):
                raise ValueError(f"Paging {name} must be a dotted string or a tuple of keys, not {place!r}.")
        if self.page_size is not None and (type(self.page_size) is not int or self.page_size < 1):
            raise ValueError(f"Paging page_size must be a whole number from 1, not {self.page_size!r}.")
        if self.first_page is not None and (type(self.first_page) is not int or self.first_page not in (0, 1)):
            raise ValueError(f"Paging first_page must be 0 or 1, not {self.first_page!r}.")
        if self.first_page is not None and self.style not in ("page", "offset"):
            raise ValueError(f"Paging first_page is for the styles 'page' and 'offset'; remove it for {self.style!r}.")


def to_path(place: Place | None) -> list[str] | None:
    if place is None:
        return None
    return place.split(".") if isinstance(place, str) else list(place)


def to_place(path: tuple[str, ...]) -> Place:
    return path if any("." in key for key in path) else ".".join(path)


def _is_place(place: object) -> bool:
    keys = to_path(place) if isinstance(place, str | tuple) else None
    return bool(keys and all(isinstance(key, str) and key for key in keys))
