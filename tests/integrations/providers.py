"""OpenAI's Chat Completions and Anthropic's Messages on loopback: scripted replies, to requests that keep the rules."""

import json
from dataclasses import dataclass
from itertools import count

import httpx

from .request_rules import anthropic_problems, openai_problems, signature


@dataclass
class RawCall:
    """A tool call whose arguments are this text, JSON or not. `cut_off` ends the reply as the token limit does."""

    name: str
    text: str
    cut_off: bool = False


class Provider:
    """Plays `turns`: a text, a `call`, a `RawCall`, or a list of these."""

    def __init__(self, turns):
        self.turns, self.requests, self.refusals = iter(turns), [], []
        self.ids = count(1)

    def respond(self, request):
        body = json.loads(request.content)
        self.requests.append(body)
        if problems := self.problems(body):
            self.refusals += problems
            error = {"type": "invalid_request_error", "message": "; ".join(problems)}
            return httpx.Response(400, json={"type": "error", "error": error})
        turn = next(self.turns)
        parts = turn if isinstance(turn, list) else [turn]
        text = "".join(part for part in parts if isinstance(part, str))
        calls = [
            part if isinstance(part, RawCall) else RawCall(part.name, json.dumps(part.args))
            for part in parts
            if not isinstance(part, str)
        ]
        if not body.get("stream"):
            return httpx.Response(200, json=self.whole(body, text, calls))
        events = "".join(self.events(body, text, calls))
        return httpx.Response(200, text=events, headers={"content-type": "text/event-stream"})


class OpenAI(Provider):
    problems = staticmethod(openai_problems)

    def whole(self, body, text, calls):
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


class Anthropic(Provider):
    problems = staticmethod(anthropic_problems)

    def whole(self, body, text, calls):
        message = self._message(body, text, calls)
        for block in message["content"]:
            if block["type"] == "tool_use":
                block["input"] = json.loads(block["input"])
        return message

    def events(self, body, text, calls):
        def event(kind, **fields):
            return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

        message = self._message(body, text, calls)
        yield event("message_start", message={**message, "content": [], "stop_reason": None})
        for index, block in enumerate(message["content"]):
            streamed = {key: value for key, value in block.items() if key in _DELTAS}
            empty = {key: {} if key == "input" else "" for key in streamed}
            yield event("content_block_start", index=index, content_block=block | empty)
            for key, value in streamed.items():
                kind, field = _DELTAS[key]
                for piece in [value] if key == "signature" else _pieces(value):
                    yield event("content_block_delta", index=index, delta={"type": kind, field: piece})
            yield event("content_block_stop", index=index)
        yield event("message_delta", delta={"stop_reason": message["stop_reason"]}, usage=message["usage"])
        yield event("message_stop")

    def _message(self, body, text, calls):
        number, blocks = next(self.ids), []
        if body.get("thinking"):
            thought = f"Thought {number}:\n  what next? "
            blocks.append({"type": "thinking", "thinking": thought, "signature": signature(thought)})
            blocks.append({"type": "redacted_thinking", "data": signature(signature(thought))})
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


def _pieces(text):
    return [text[start : start + 8] for start in range(0, len(text), 8)]
