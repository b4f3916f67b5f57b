"""How a tool pages, and why a walk through its list can stop short.

Detection produces the same record that users write where detection fails.
"""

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


STOP_REASONS: dict[str, str] = {
    "enough": "the wanted number of items arrived, and there may be more",
    "one_page": "only one page was asked for, and there seems to be more",
    "unconfirmed": "only one page was asked for, and the app did not say whether it is the last",
    "mid_list": "the request began part-way through the list",
    "repeated_cursor": "the app kept giving the same cursor",
    "repeated_page": "the app repeated a page instead of giving the next",
    "empty_pages": "the app gave too many empty pages in a row",
    "total_mismatch": "fewer items arrived than the total that the app stated",
    "no_way_to_ask": "the app has more, but gave no usable way to ask for it",
    "fills_limit": "the list fills the limit of a tool that cannot be paged",
    "no_evidence": "nothing in the reply shows that the list ends here",
    "possible_overlap": "pages may overlap, and the items have no ids to tell repeats from equal rows",
    "several_lists": "the reply holds several lists, and only one was gathered",
    "partial_reply": "the app reported errors or incomplete results",
    "preview": "the reply is a preview that stands in for the data",
    "unreadable_page": "a later page did not hold the list",
    "not_a_list": "the reply is not a list",
    "page_limit": "the limit on pages was reached",
    "item_limit": "the limit on items was reached",
    "byte_limit": "the limit on size was reached",
    "time_limit": "the time limit was reached",
    "error": "a request failed",
    "interrupted": "the run was interrupted",
    "unjudged": "some rows could not be judged",
    "source_incomplete": "it was made from a list that is incomplete",
}
