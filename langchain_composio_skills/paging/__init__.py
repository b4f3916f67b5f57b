"""Paging for any tool, read from its input schema and its replies: (arguments, page) -> next arguments, or a stop.

Half a list that is called complete is worse than a whole one that is doubted, so every rule leans towards doubt.
"""

from langchain_composio_skills.paging.detection import detect
from langchain_composio_skills.paging.duplicates import identities
from langchain_composio_skills.paging.progress import Progress, begin
from langchain_composio_skills.paging.reasons import STOP_REASONS
from langchain_composio_skills.paging.shrinking import smaller
from langchain_composio_skills.paging.spec import Paging
from langchain_composio_skills.paging.walk import advance

__all__ = ["STOP_REASONS", "Paging", "Progress", "advance", "begin", "detect", "identities", "smaller"]
