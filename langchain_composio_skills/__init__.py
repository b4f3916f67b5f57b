"""Run Composio tools and skills as a LangGraph state machine."""

from langchain_composio_skills.errors import SetupError, ThreadOwnerError
from langchain_composio_skills.graph import build_skill_graph, create_skill_agent
from langchain_composio_skills.limits import Limits
from langchain_composio_skills.paging import Paging
from langchain_composio_skills.skills import SearchReply, read_search_reply
from langchain_composio_skills.state import SkillState
from langchain_composio_skills.tool import create_skill_tool
from langchain_composio_skills.writes.journal import expire_journal
from langchain_composio_skills.writes.policy import WriteCall

__all__ = [
    "Limits",
    "Paging",
    "SearchReply",
    "SetupError",
    "SkillState",
    "ThreadOwnerError",
    "WriteCall",
    "build_skill_graph",
    "create_skill_agent",
    "create_skill_tool",
    "expire_journal",
    "read_search_reply",
]
