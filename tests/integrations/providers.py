"""OpenAI's two APIs, Anthropic's and Gemini's on loopback: scripted replies, to requests that keep the rules."""

import json
from dataclasses import dataclass, replace
from itertools import count
from uuid import uuid4

import httpx

from . import request_rules as rules


@dataclass
class RawCall:
    """A tool call whose arguments are this text, JSON or not. `cut_off` ends the reply as the token limit does."""

    name: str
    text: str
    cut_off: bool = False


class Provider:
    """Plays `turns`: a text, a `call`, a `RawCall`, or a list of these."""

    def __init__(self, turns):
        self.turns, self.requests, self.streamed, self.refusals = iter(turns), [], [], []
        self.ids = count(1)

    def respond(self, request):
        body = json.loads(request.content)
        self.requests.append(body)
        self.streamed.append(bool(body.get("stream")) or "streamGenerateContent" in request.url.path)
        if problems := self.problems(body):
            self.refusals += problems
            error = {"code": 400, "type": "invalid_request_error", "message": "; ".join(problems)}
            return httpx.Response(400, json={"type": "error", "error": error})
        turn = next(self.turns)
        parts = turn if isinstance(turn, list) else [turn]
        text = "".join(part for part in parts if isinstance(part, str))
        calls = [
            part if isinstance(part, RawCall) else RawCall(part.name, json.dumps(part.args))
            for part in parts
            if not isinstance(part, str)
        ]
        if not self.streamed[-1]:
            return httpx.Response(200, json=self.whole(body, text, calls))
        events = "".join(self.events(body, text, calls))
        return httpx.Response(200, text=events, headers={"content-type": "text/event-stream"})


class OpenAI(Provider):
    problems = staticmethod(rules.openai_problems)

    def whole(self, body, text, calls):
        functions = [tool["function"] for tool in body.get("tools", ())]
        calls = _kept_to_schemas(calls, [function for function in functions if function.get("strict")])
        message = {"role": "assistant", "content": text or None}
        if calls:
            message["tool_calls"] = [
                {"id": f"call_{next(self.ids)}", "type": "function", "function": {"name": c.name, "arguments": c.text}}
                for c in calls
            ]
        reason = "length" if any(c.cut_off for c in calls) else "tool_calls" if calls else "stop"
        head = {"id": f"chatcmpl-{next(self.ids)}", "object": "chat.completion", "created": 0, "model": body["model"]}
        return {**head, "choices": [{"index": 0, "message": message, "finish_reason": reason}]}

    def events(self, body, text, calls):
        whole = self.whole(body, text, calls)
        (choice,) = whole["choices"]
        deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _pieces(text))]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            deltas.append({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
            pieces = _pieces(call["function"]["arguments"])
            deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in pieces]
        for delta in [*deltas, {}]:
            choices = [{"index": 0, "delta": delta, "finish_reason": None if delta else choice["finish_reason"]}]
            yield f"data: {json.dumps({**whole, 'object': 'chat.completion.chunk', 'choices': choices})}\n\n"
        yield "data: [DONE]\n\n"


class Responses(Provider):
    """A tool with no `strict` is taken as strict."""

    problems = staticmethod(rules.responses_problems)

    def whole(self, body, text, calls):
        calls = _kept_to_schemas(calls, [tool for tool in body.get("tools", ()) if tool.get("strict") is not False])
        number = next(self.ids)
        secret = rules.signature(f"rs_{number}")
        output = [{"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": secret}]
        if text or not calls:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            output.append(
                {
                    "type": "message",
                    "id": f"msg_{number}",
                    "role": "assistant",
                    "status": "completed",
                    "content": content,
                }
            )
        for index, call in enumerate(calls):
            ids = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
            output.append({"type": "function_call", **ids, "name": call.name, "arguments": call.text})
        cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return {
            "id": f"resp_{uuid4().hex}",
            "object": "response",
            "created_at": 0,
            "model": body["model"],
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            **(cut if any(call.cut_off for call in calls) else {"status": "completed"}),
        }

    def events(self, body, text, calls):
        whole = self.whole(body, text, calls)
        yield _event("response.created", response={**whole, "output": [], "status": "in_progress"})
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            empty = {key: type(item[key])() for key in ("arguments", "content") if key in item}
            yield _event("response.output_item.added", output_index=index, item=item | empty)
            for piece in _pieces(item.get("arguments", "")):
                yield _event("response.function_call_arguments.delta", **at, delta=piece)
            if item["type"] == "message":
                for piece in _pieces(text):
                    yield _event("response.output_text.delta", **at, content_index=0, delta=piece)
                yield _event("response.output_text.done", **at, content_index=0, text=text)
            yield _event("response.output_item.done", output_index=index, item=item)
        yield _event(f"response.{whole['status']}", response=whole)


class Gemini(Provider):
    """Like the model, it writes an object as JSON text where the schema that it was sent says string."""

    problems = staticmethod(rules.gemini_problems)

    def whole(self, body, text, calls):
        return self._candidate(self._parts(body, [text] if text else [], calls), finishReason="STOP")

    def events(self, body, text, calls):
        *parts, last = self._parts(body, _pieces(text), calls)
        for chunk in [*(self._candidate([part]) for part in parts), self._candidate([last], finishReason="STOP")]:
            yield f"data: {json.dumps(chunk)}\n\n"

    def _parts(self, body, texts, calls):
        functions, parts = dict(rules.gemini_functions(body)), [{"text": text} for text in texts]
        for call in calls:
            declared = functions.get(call.name, {}).get("properties", {})
            arguments = json.loads(call.text or "{}")
            for name, value in arguments.items():
                if isinstance(value, dict) and declared.get(name, {}).get("type") == "string":
                    arguments[name] = json.dumps(value)
            parts.append({"functionCall": {"name": call.name, "args": arguments}})
        parts = parts or [{"text": ""}]
        signed = parts[len(texts) if calls else -1]
        signed["thoughtSignature"] = rules.thought_signature(signed)
        return [{"text": "What next?", "thought": True}, *parts]

    def _candidate(self, parts, **more):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}], "modelVersion": "gemini-3-pro"}


class Anthropic(Provider):
    problems = staticmethod(rules.anthropic_problems)

    def whole(self, body, text, calls):
        message = self._message(body, text, calls)
        for block in message["content"]:
            if block["type"] == "tool_use":
                block["input"] = json.loads(block["input"])
        return message

    def events(self, body, text, calls):
        message = self._message(body, text, calls)
        yield _event("message_start", message={**message, "content": [], "stop_reason": None})
        for index, block in enumerate(message["content"]):
            streamed = {key: value for key, value in block.items() if key in _DELTAS}
            empty = {key: {} if key == "input" else "" for key in streamed}
            yield _event("content_block_start", index=index, content_block=block | empty)
            for key, value in streamed.items():
                kind, field = _DELTAS[key]
                for piece in [value] if key == "signature" else _pieces(value):
                    yield _event("content_block_delta", index=index, delta={"type": kind, field: piece})
            yield _event("content_block_stop", index=index)
        yield _event("message_delta", delta={"stop_reason": message["stop_reason"]}, usage=message["usage"])
        yield _event("message_stop")

    def _message(self, body, text, calls):
        number, blocks = next(self.ids), []
        if body.get("thinking"):
            thought, conversation = f"Thought {number}:\n  what next? ", rules.conversation_of(body)
            *_, previous = [None, *(block for _, block in rules.thinking_of(body))]
            blocks.append(
                {"type": "thinking", "thinking": thought, "signature": rules.seal(thought, conversation, previous)}
            )
            blocks.append({"type": "redacted_thinking", "data": rules.seal(None, conversation, blocks[0])})
        blocks += [{"type": "text", "text": text}] if text else []
        blocks += [
            {"type": "tool_use", "id": f"toolu_{next(self.ids)}", "name": c.name, "input": c.text} for c in calls
        ]
        return {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": blocks,
            "stop_reason": "max_tokens" if any(c.cut_off for c in calls) else "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }


_DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "signature": ("signature_delta", "signature"),
    "input": ("input_json_delta", "partial_json"),
}


_INVENTED = {"string": "invented", "integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


def _kept_to_schemas(calls, strict_functions):
    schemas = {function["name"]: function["parameters"] for function in strict_functions}
    return [
        replace(call, text=json.dumps(_strictly(json.loads(call.text), schemas[call.name])))
        if call.name in schemas
        else call
        for call in calls
    ]


def _strictly(value, schema):
    """What a model can write in strict mode: every property and no other. If null is no option, it invents a value."""
    options = [
        option | {"type": kind}
        for option in schema.get("anyOf", [schema])
        for kind in (option["type"] if isinstance(option.get("type"), list) else [option.get("type")])
    ]
    if value is None and any(option["type"] == "null" for option in options):
        return None
    option = next((each for each in options if type(_INVENTED.get(each["type"])) is type(value)), options[0])
    if value is None:
        value = option.get("enum", [_INVENTED.get(option["type"])])[0]
    if isinstance(value, dict) and option["type"] == "string":
        return json.dumps(value)
    if isinstance(value, dict):
        return {name: _strictly(value.get(name), child) for name, child in option.get("properties", {}).items()}
    return [_strictly(item, option.get("items", {})) for item in value] if isinstance(value, list) else value


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _pieces(text):
    return [text[start : start + 8] for start in range(0, len(text), 8)]
