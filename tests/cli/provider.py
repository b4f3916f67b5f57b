"""A chat-completions server on loopback that plays a script, for `--model openai:name`."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4


class Provider:
    """A turn is an answer, a `call` or several, an HTTP status to fail with, or a function that gives one of these."""

    def __init__(self):
        self.turns, self.requests = [], []

    def reply(self, request):
        self.requests.append(request)
        turn = self.turns.pop(0) if self.turns else 410
        turn = turn() if callable(turn) else turn
        if isinstance(turn, int):
            return turn, {"error": {"message": "The provider\nsays no.\x1b[2J"}}
        message = {"role": "assistant", "content": turn}
        if not isinstance(turn, str):
            calls = [
                {"id": uuid4().hex, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.args)}}
                for c in (turn if isinstance(turn, list) else [turn])
            ]
            message |= {"content": None, "tool_calls": calls}
        return 200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}

    @contextmanager
    def serve(self):
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status, body = provider.reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *arguments):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/v1"
            finally:
                server.shutdown()
