from langchain_composio_skills.schemas.access import is_read

__all__ = ["is_read"]
