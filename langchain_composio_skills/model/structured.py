"""`response_format`, as a tool that the model calls last, since not every model has a JSON mode."""

from typing import Any, is_typeddict

from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.model.builtin import definition
from langchain_composio_skills.schemas import compile_schema, tool_name


class ResponseFormat:
    def __init__(self, schema: Any) -> None:
        schema = getattr(schema, "schema", schema) if not isinstance(schema, type) else schema  # a ToolStrategy
        try:
            if is_typeddict(schema):  # Pydantic refuses the standard library's before Python 3.12
                schema = {**convert_to_openai_tool(schema)["function"]["parameters"], "title": schema.__name__}
            self._adapter = None if isinstance(schema, dict) else TypeAdapter(schema)
            raw = {"title": "final_answer", **(self._adapter.json_schema() if self._adapter else schema)}
            self._schema = compile_schema({key: value for key, value in raw.items() if key != "description"})
            if "properties" not in raw:
                raise ValueError("it has no fields")
        except Exception as error:
            raise SetupError(
                f"response_format takes a Pydantic model, dataclass, TypedDict or JSON Schema of an object: {error}"
            ) from error
        self.name = tool_name(raw["title"])
        description = f"Give your final answer with this, in place of text. {raw.get('description', '')}"
        self.definition = definition(self.name, description.strip(), self._schema.parameters)

    def read(self, arguments: dict[str, Any]) -> Any:
        """The answer as plain JSON. Raises ValueError with a message for the model."""
        checked = self._schema.check(arguments)
        if self._adapter is None:
            return checked
        return self._adapter.dump_python(self._adapter.validate_python(checked), mode="json", by_alias=True)
