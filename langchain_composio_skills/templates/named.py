"""What templates share whose tools are named by the program rather than found by a search."""

from langchain_composio_skills.graph import ROUTES
from langchain_composio_skills.nodes.node import Node

_SEARCHING = ("search", "branch_on_skill", "tool_search")


def routes_without_search(execute_steps: Node, *more: str) -> dict[Node, tuple[str, ...]]:
    """The agent's routes, with a template's own hub, which may also go to `more`."""
    routes = {node: tuple(name for name in to if name not in _SEARCHING) for node, to in ROUTES.items()}
    return {
        execute_steps if node.__name__ == "execute_steps" else node: (*to, *more)
        if node.__name__ == "execute_steps"
        else to
        for node, to in routes.items()
        if node.__name__ not in _SEARCHING
    }
