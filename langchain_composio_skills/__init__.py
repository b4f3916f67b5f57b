"""Run Composio tools and skills as a LangGraph state machine.

Names load on first use, since Composio's SDK and LangGraph take seconds to import and `--help` needs neither.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langchain_composio_skills.engine.services import WriteCall as WriteCall
    from langchain_composio_skills.errors import RecipeError as RecipeError
    from langchain_composio_skills.errors import SetupError as SetupError
    from langchain_composio_skills.errors import ThreadOwnerError as ThreadOwnerError
    from langchain_composio_skills.graph import build_skill_graph as build_skill_graph
    from langchain_composio_skills.graph import create_skill_agent as create_skill_agent
    from langchain_composio_skills.limits import Limits as Limits
    from langchain_composio_skills.paging import Paging as Paging
    from langchain_composio_skills.recipes.drafting import make_recipe as make_recipe
    from langchain_composio_skills.recipes.recipe import Recipe as Recipe
    from langchain_composio_skills.skills import SearchReply as SearchReply
    from langchain_composio_skills.skills import read_search_reply as read_search_reply
    from langchain_composio_skills.state import SkillState as SkillState
    from langchain_composio_skills.tool import create_skill_tool as create_skill_tool
    from langchain_composio_skills.user_record import UserRecord as UserRecord
    from langchain_composio_skills.writes.expiry import expire_journal as expire_journal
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
        "UserRecord": "user_record",
        "WriteCall": "engine.services",
        "build_skill_graph": "graph",
        "create_skill_agent": "graph",
        "create_skill_tool": "tool",
        "expire_journal": "writes.expiry",
        "make_recipe": "recipes.drafting",
        "read_search_reply": "skills",
    }
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
