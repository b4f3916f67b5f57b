"""What the program gives of LangChain's: a chat model, and `wrap_model_call` and `wrap_tool_call` hooks."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.threads import Caller

_NOT_RUN = ("before_agent", "before_model", "after_model", "after_agent")
_USE_A_HOST = "Put it beside SkillMiddleware in create_agent(model, middleware=[...]) instead."


class Hooks:
    """The middleware that implements one hook, the first being the outermost."""

    def __init__(self, middleware: Sequence[Any], hook: str) -> None:
        self._hook = hook
        self._middleware = [each for each in middleware if _implements(each, hook)]

    def __bool__(self) -> bool:
        return bool(self._middleware)

    def run(
        self, caller: Caller, request: Any, handler: Callable[[Any], Any], ahandler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        def chain(hook: str, inner: Callable[[Any], Any]) -> Any:
            for each in reversed(self._middleware):
                inner = partial(_wrap, getattr(each, hook), inner)
            return inner(request)

        return caller.call(lambda: chain(self._hook, handler), lambda: chain(f"a{self._hook}", ahandler))


def check_middleware(middleware: Sequence[Any]) -> None:
    """Refuse middleware that would silently not work."""
    for each in middleware:
        if isinstance(each, type) or not hasattr(each, "wrap_model_call"):
            raise SetupError(f"middleware= takes instances of LangChain's AgentMiddleware, not {each!r}.")
        if hooks := [hook for hook in _NOT_RUN if _implements(each, hook)]:
            raise SetupError(
                f"{each.name} uses {' and '.join(hooks)}, and this graph runs only wrap_model_call and wrap_tool_call. "
                + _USE_A_HOST
            )
        if _changes_state(each):
            raise SetupError(f"{each.name} changes the agent's state, which this graph cannot apply. {_USE_A_HOST}")


def _wrap(hook: Callable[..., Any], handler: Callable[[Any], Any], request: Any) -> Any:
    return hook(request, handler)


def _implements(middleware: Any, hook: str) -> bool:
    from langchain.agents.middleware import AgentMiddleware  # optional, and present if there is any middleware

    return any(getattr(type(middleware), name) is not getattr(AgentMiddleware, name) for name in (hook, f"a{hook}"))


def _changes_state(middleware: Any) -> bool:
    """Whether it has state keys of its own, or a tool that returns a `Command`."""
    from langchain.agents.middleware import AgentState

    functions = (
        getattr(tool, "func", None) or getattr(tool, "coroutine", None) for tool in getattr(middleware, "tools", ())
    )
    returns_command = any("Command" in str(getattr(each, "__annotations__", {}).get("return")) for each in functions)
    return returns_command or bool(middleware.state_schema.__annotations__.keys() - AgentState.__annotations__.keys())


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
    return model
