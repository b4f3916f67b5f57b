"""The only code that touches the Composio SDK: sessions, calls and retries, with replies turned into our types."""

from langchain_composio_skills.gateway.meta import MetaTools
from langchain_composio_skills.gateway.replies import Reply, read_data
from langchain_composio_skills.gateway.sessions import Gateway
from langchain_composio_skills.gateway.user import UserClient

__all__ = ["Gateway", "MetaTools", "Reply", "UserClient", "read_data"]
