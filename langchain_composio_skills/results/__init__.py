"""Let a model use results of any size: a view within a budget, slices on request, and SQL over the whole."""

from langchain_composio_skills.results.result import Result, ResultError
from langchain_composio_skills.results.sheets import is_table, row_count
from langchain_composio_skills.results.slices import Slice, read
from langchain_composio_skills.results.sql import Rows, query
from langchain_composio_skills.results.text import fence
from langchain_composio_skills.results.views import View, show

__all__ = ["Result", "ResultError", "Rows", "Slice", "View", "fence", "is_table", "query", "read", "row_count", "show"]
