"""Ready graphs built from the agent's own nodes. They take its options."""

from langchain_composio_skills.templates.collector import create_collector
from langchain_composio_skills.templates.digest import create_digest
from langchain_composio_skills.templates.planner import create_planner
from langchain_composio_skills.templates.replay import create_replay

__all__ = ["create_collector", "create_digest", "create_planner", "create_replay"]
