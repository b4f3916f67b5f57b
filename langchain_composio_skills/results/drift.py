"""Finds where a statement no longer fits the data, and SQLite would give null or no match rather than fail."""

from collections.abc import Iterator

from sqlglot import exp

from langchain_composio_skills.results.lineage import ELEMENT, FALLBACKS, MEMBER, Lineage, Origin, Place
from langchain_composio_skills.results.statement import Node, Statement, function_of
from langchain_composio_skills.text import decoded


def fault_of(statement: Statement, lineage: Lineage) -> str | None:
    faults = (fault for node in (statement.tree.walk() if statement.tree else ()) for fault in _faults(node, lineage))
    return next(faults, None)


def _faults(node: Node, lineage: Lineage) -> Iterator[str]:
    for place in lineage.reached_by(node):
        if (lost := _lost_field(place, lineage)) and not any(_stands_in(lost, node, lineage)):
            what = "an array at" if lost.path[-1] == ELEMENT else "the field"
            yield f"no item has {what} {_stated_as(lost)}; if all may lack it, state it in columns, with ?"
    if isinstance(node, exp.EQ | exp.NEQ | exp.In):
        sides = list(node.iter_expressions())
        texts = [text for text in map(lineage.constant, sides) if isinstance(text, str) and text]
        for place in (place for side in sides if texts for place in lineage.places(side)):
            values = lineage.values(place)
            if values and all(isinstance(value, dict | list) for value in values) and texts[0][0] not in "{[":
                yield f"{place} holds objects or arrays, and is compared with a text"


def _stated_as(place: Place) -> str:
    """Its name in a recipe's `columns`."""
    return str(place).replace("[]", "")


def _lost_field(place: Place, lineage: Lineage) -> Place | None:
    """The first step on the way that none of the values before it has. Where there are none, nothing is lost."""
    for depth, step in enumerate(place.path):
        before = place._replace(path=place.path[:depth])
        if step == MEMBER or lineage.tables[place.table].is_optional(_stated_as(before.within(step))):
            continue
        kept = (
            isinstance(holder, list) if step == ELEMENT else isinstance(holder, dict) and step in holder
            for holder in map(decoded, lineage.values(before))
        )
        if lineage.values(before) and not any(kept):
            return before.within(step)
    return None


def _stands_in(lost: Place, node: Node, lineage: Lineage) -> Iterator[bool]:
    """Whether a `coalesce` around the node has another field of the same column, which some item does have."""
    while node.parent and not isinstance(node, exp.Query):
        if function_of(node := node.parent) in FALLBACKS:
            others = (place for each in node.walk() for place in lineage.reached_by(each))
            for other in (place for place in others if place[:2] == lost[:2]):
                yield other.path != lost.path[: len(other.path)] and not _lost_field(other, lineage)


def is_left_out(given: list[Origin], lineage: Lineage) -> bool:
    """Whether a selected column may be null because an input is."""
    pending, seen = list(given), set()
    while pending:
        if isinstance(node := pending.pop(), Place) or id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, exp.Placeholder) and lineage.constant(node) is None:
            return True
        if isinstance(node, exp.Column):
            pending += lineage.origins(node)
        elif function_of(node) not in FALLBACKS or all(lineage.constant(each) is None for each in node.expressions):
            pending += node.iter_expressions()
    return False
