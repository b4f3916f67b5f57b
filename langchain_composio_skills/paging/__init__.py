"""Paging for any tool, read from its input schema and its replies: (arguments, page) -> next arguments, or a stop.

Half a list that is called complete is worse than a whole one that is doubted, so every rule leans towards doubt.
"""

from langchain_composio_skills.paging.detection import Paging, detect
from langchain_composio_skills.paging.progress import STOP_REASONS, Progress, begin, smaller
from langchain_composio_skills.paging.walk import advance, identities

__all__ = ["STOP_REASONS", "Paging", "Progress", "advance", "begin", "detect", "identities", "smaller"]
