"""Composio's search replies as typed values, and the rules for judging a plan. No SDK and no LangGraph."""

from langchain_composio_skills.skills.reply import (
    Connection,
    Pitfall,
    SearchReply,
    SearchResult,
    Skill,
    Snippet,
    Step,
    ToolInfo,
    read_search_reply,
)

__all__ = [
    "Connection",
    "Pitfall",
    "SearchReply",
    "SearchResult",
    "Skill",
    "Snippet",
    "Step",
    "ToolInfo",
    "read_search_reply",
]
