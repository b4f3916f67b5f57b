"""A model and a time zone, from however the program gave them."""

from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from langchain_core.language_models import BaseChatModel

from langchain_composio_skills import compat
from langchain_composio_skills.errors import SetupError


def time_zone(name: Any) -> ZoneInfo | None:
    try:
        return name if name is None or isinstance(name, ZoneInfo) else ZoneInfo(name.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError, AttributeError):
        raise SetupError(f'timezone takes an IANA name, such as "America/Los_Angeles", not {name!r}.') from None


def chat_model(model: Any) -> Any:
    if isinstance(model, str):
        try:
            from langchain.chat_models import init_chat_model

            model = init_chat_model(model)
        except Exception as error:
            raise SetupError(
                f'The model "{model}" could not be made: {error}\nName it as "provider:name", install `langchain` and '
                "the provider's package, and set the provider's key; or pass a chat model object."
            ) from error
    if not hasattr(model, "bind_tools") or getattr(type(model), "bind_tools", None) is BaseChatModel.bind_tools:
        raise SetupError(f"{type(model).__name__} cannot call tools. Pass a chat model that implements bind_tools.")
    require_optional_arguments(model)
    return model


def require_optional_arguments(model: Any) -> None:
    """The Responses API makes a tool with no `strict` strict, and the model must then give every argument."""
    if compat.leaves_strict_unset(model):
        raise SetupError(
            "With this langchain-openai, the Responses API makes the model invent a value for every optional argument. "
            'Run pip install "langchain-openai>=1.8.10", or pass use_responses_api=False to the model.'
        )
