"""Test an agent with no keys and no network: a fake Composio behind the real SDK, and a model that follows a script."""

from .catalog import AppError
from .fake import FakeComposio
from .model import ScriptedModel, call

__all__ = ["AppError", "FakeComposio", "ScriptedModel", "call"]
