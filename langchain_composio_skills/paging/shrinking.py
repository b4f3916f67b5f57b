"""Asks for the same place in a list again, in a smaller page."""

from langchain_composio_skills.paging.paths import read, whole_number
from langchain_composio_skills.paging.progress import Progress, with_selector, with_size

ASSUMED_SIZE = 20
"""The page size that is halved where neither the request, the schema nor an earlier page tells it."""


def smaller(progress: Progress, *, too_large: bool = False) -> Progress | None:
    """The request to send in place of one that failed, or None if there is none left to try.

    With `too_large` the reply was too big to deliver, and the size is halved, on any page and down to the least that
    the tool takes. Without it the app refused the request, which only the size chosen for a first page can explain.
    """
    return _halve(progress) if too_large else _fall_back(progress)


def _fall_back(progress: Progress) -> Progress | None:
    if progress["pages"] or progress["fetch"] is None:
        return None
    if progress["fallbacks"]:
        size, *rest = progress["fallbacks"]
        return {**with_size(progress, size), "fallbacks": rest}
    # Only once no size is left to blame does a refusal of page 0 show that pages start at 1.
    if progress["from_zero"] and whole_number(read(progress["arguments"], progress["plan"]["param"])) == 0:
        return {**with_selector(progress, 1), "position": 1, "from_zero": False}
    return None


def _halve(progress: Progress) -> Progress | None:
    plan = progress["plan"]
    asked = progress["size"] or progress["widest"] or ASSUMED_SIZE
    # An app may send fewer than are asked for, and it is what it sends that must shrink.
    sent = min(asked, progress["widest"] or asked)
    size = max(sent // 2, plan["least_size"])
    if choices := plan["size_choices"]:
        size = max((choice for choice in choices if choice <= size), default=choices[0])
    if not plan["size_param"] or size >= asked:
        return None
    halved: Progress = {
        **with_size(progress, size),
        "shrunk": True,
        "widest": min(progress["widest"], size),
        "fallbacks": [each for each in progress["fallbacks"] if each and each < size],
    }
    if plan["style"] != "page" or (not progress["pages"] and progress["position"] <= 1):
        return halved
    # Where a walk began part-way, nothing tells how many items lie before its page.
    return None if progress["doubt"] == "mid_list" else _renumber(halved, size, sent)


def _renumber(progress: Progress, size: int, old_size: int) -> Progress:
    """Points at the smaller page that holds the first item not yet received. In doubt, it points earlier."""
    first = 0 if progress["from_zero"] else 1
    passed = min((progress["position"] - first) * old_size + progress.get("skip", 0), progress["count"])
    pages, skip = divmod(passed, size)
    return {**with_selector(progress, first + pages), "position": first + pages, "skip": skip}
