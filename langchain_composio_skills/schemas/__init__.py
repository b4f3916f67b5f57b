"""Tool schemas as data: what to bind, whether arguments fit, and whether a tool only reads. No I/O."""

from langchain_composio_skills.schemas.access import is_read
from langchain_composio_skills.schemas.arguments import ArgumentError
from langchain_composio_skills.schemas.names import tool_name
from langchain_composio_skills.schemas.schema import Schema, compile_schema
from langchain_composio_skills.schemas.shape import SchemaError

__all__ = ["ArgumentError", "Schema", "SchemaError", "compile_schema", "is_read", "tool_name"]
