"""Run Composio tools and skills as a LangGraph state machine.

Names load on first use, since Composio's SDK and LangGraph take seconds to import and `--help` needs neither.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Limits",
    "Paging",
    "Recipe",
    "RecipeError",
    "SearchReply",
    "SetupError",
    "SkillState",
    "ThreadOwnerError",
    "WriteCall",
    "build_skill_graph",
    "create_skill_agent",
    "create_skill_tool",
    "expire_journal",
    "make_recipe",
    "read_search_reply",
]

if TYPE_CHECKING:
    from langchain_composio_skills.errors import RecipeError, SetupError, ThreadOwnerError
    from langchain_composio_skills.graph import build_skill_graph, create_skill_agent
    from langchain_composio_skills.limits import Limits
    from langchain_composio_skills.paging import Paging
    from langchain_composio_skills.recipes.drafting import make_recipe
    from langchain_composio_skills.recipes.recipe import Recipe
    from langchain_composio_skills.skills import SearchReply, read_search_reply
    from langchain_composio_skills.state import SkillState
    from langchain_composio_skills.tool import create_skill_tool
    from langchain_composio_skills.writes.journal import expire_journal
    from langchain_composio_skills.writes.policy import WriteCall
else:
    _HOMES = {
        "Limits": "limits",
        "Paging": "paging",
        "Recipe": "recipes.recipe",
        "RecipeError": "errors",
        "SearchReply": "skills",
        "SetupError": "errors",
        "SkillState": "state",
        "ThreadOwnerError": "errors",
        "WriteCall": "writes.policy",
        "build_skill_graph": "graph",
        "create_skill_agent": "graph",
        "create_skill_tool": "tool",
        "expire_journal": "writes.journal",
        "make_recipe": "recipes.drafting",
        "read_search_reply": "skills",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
