"""One call of the model, through the program's middleware."""

import re
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM

from langchain_composio_skills.adapter.hooks import Hooks
from langchain_composio_skills.adapter.services import NodeServices
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.model.reasoning import keep_valid, stamp
from langchain_composio_skills.model.replies import CallWatcher, checked
from langchain_composio_skills.text import Json

_NO_TOOL_SUPPORT = re.compile(r"not support (tool|function)|(tool|function)[\w ]{0,12} not supported", re.IGNORECASE)


def definition(name: str, description: str, parameters: Json) -> Json:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


@dataclass
class ModelClient:
    model: Any
    hooks: Hooks
    services: NodeServices

    def call(self, system: SystemMessage, messages: list[BaseMessage], tools: list[Any], *, stream: bool) -> AIMessage:
        watcher = CallWatcher()
        config = merge_configs(self.services.config, {"callbacks": [watcher], "tags": [] if stream else [TAG_NOSTREAM]})
        try:
            if self.hooks:
                message = self._through_hooks(system, messages, tools, config)
            else:
                request = _Bound(self.model, system, messages, tools, {}, config)
                message = self.services.caller.call(request.invoke, request.ainvoke)
        except Exception as error:
            if _NO_TOOL_SUPPORT.search(str(error)):
                raise SetupError(f"The model cannot call tools ({error}). Choose one that can.") from error
            raise
        return checked(message, watcher.cut_calls(message), messages)

    def _through_hooks(
        self, system: SystemMessage, messages: Any, tools: list[Any], config: RunnableConfig
    ) -> AIMessage:
        from langchain.agents.middleware import ModelRequest, ModelResponse

        def final(asked: ModelRequest[Any]) -> _Bound:
            settings = {**({"tool_choice": asked.tool_choice} if asked.tool_choice else {}), **asked.model_settings}
            return _Bound(asked.model, asked.system_message, asked.messages, asked.tools, settings, config)

        async def ahandler(asked: ModelRequest[Any]) -> ModelResponse[Any]:
            return ModelResponse([await final(asked).ainvoke()])

        state, runtime = self.services.state, self.services.runtime
        request = ModelRequest(
            model=self.model, messages=messages, system_message=system, tools=tools, state=state, runtime=runtime
        )
        response = self.hooks.run(
            self.services.caller, request, lambda asked: ModelResponse([final(asked).invoke()]), ahandler
        )
        if getattr(response, "command", None):
            raise SetupError(
                "A wrap_model_call hook returned a Command, which this graph cannot apply. Return the response."
            )
        response = getattr(response, "model_response", response)
        return cast("AIMessage", response if isinstance(response, AIMessage) else response.result[0])


class _Bound:
    """A request as it goes to the provider, after every hook: only here is it known which reasoning is still valid."""

    def __init__(
        self, model: Any, system: Any, messages: Any, tools: Any, settings: Any, config: RunnableConfig
    ) -> None:
        self._sent, self._config = (system, tools, keep_valid(system, tools, messages)), config
        self._prompt = [*filter(None, [system]), *self._sent[2]]
        try:
            self._model = model.bind_tools(tools, **settings) if tools else model
        except NotImplementedError:
            raise SetupError("The model cannot call tools. Pass a chat model that implements bind_tools.") from None

    def invoke(self) -> AIMessage:
        return stamp(self._model.invoke(self._prompt, self._config), *self._sent)

    async def ainvoke(self) -> AIMessage:
        return stamp(await self._model.ainvoke(self._prompt, self._config), *self._sent)
