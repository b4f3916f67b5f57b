"""What workers share through a LangGraph store: values on a shelf, and leases that let one worker act at a time."""

from langchain_composio_skills.storage.lease import Lease
from langchain_composio_skills.storage.shelf import ROOT, Shelf

__all__ = ["ROOT", "Lease", "Shelf"]
