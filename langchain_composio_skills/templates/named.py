"""What templates share whose tools are named by the program rather than found by a search."""

from collections.abc import Sequence

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.graph import ROUTES
from langchain_composio_skills.nodes.schema_load import load
from langchain_composio_skills.runtime.node import Step
from langchain_composio_skills.runtime.run import Run, Stop
from langchain_composio_skills.task import catalog

_SEARCHING = ("search", "branch_on_skill", "tool_search")

ROUTES_WITHOUT_SEARCH: dict[Step, tuple[str, ...]] = {
    step: tuple(name for name in destinations if name not in _SEARCHING)
    for step, destinations in ROUTES.items()
    if step.__name__ not in _SEARCHING
}


def load_named(run: Run, slugs: Sequence[str]) -> None:
    """Load and bind the tools. One that does not exist is the program's mistake."""
    catalog.add_custom(run, {slug: tool for slug, tool in run.line.custom_tools().items() if slug in slugs})
    catalog.add_by_name(run, slugs)
    news, run.task["news"], run.task["to_load"] = run.task["news"], [], list(slugs)
    load(run)
    faults, run.task["news"] = " ".join(run.task["news"]), news
    if unknown := [slug for slug in slugs if slug not in run.thread["tools"]]:
        faults = faults or f"{', '.join(unknown)} is not an app tool."
        raise SetupError(f'{faults} To find a tool\'s slug, run: composio-skills plan "what you want to do"')
    if faults:
        raise Stop(faults)
