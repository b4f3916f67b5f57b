"""A model and a time zone, from however the program gave them."""

from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from langchain_core.language_models import BaseChatModel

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

            return init_chat_model(model)
        except Exception as error:
            raise SetupError(
                f'The model "{model}" could not be made: {error}\nName it as "provider:name", install `langchain` and '
                "the provider's package, and set the provider's key; or pass a chat model object."
            ) from error
    if not hasattr(model, "bind_tools") or getattr(type(model), "bind_tools", None) is BaseChatModel.bind_tools:
        raise SetupError(f"{type(model).__name__} cannot call tools. Pass a chat model that implements bind_tools.")
    return model
