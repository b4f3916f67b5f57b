"""The `composio-skills` command."""

from langchain_composio_skills.cli.commands import main

__all__ = ["main"]
