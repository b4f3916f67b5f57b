"""The fake on a loopback port, for other processes and for browsers. A lost reply is lost on a real socket."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

import httpx

Respond = Callable[[httpx.Request], httpx.Response]


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, respond: Respond, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.respond = respond
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.clients: set[socket.socket] = set()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.clients.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.clients.discard(self.connection)

    def do_GET(self) -> None:
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = httpx.Request(
            self.command, self.server.url + self.path, headers=self.headers.items(), content=content
        )
        try:
            response = self.server.respond(request)
        except httpx.TransportError as error:
            if isinstance(error, httpx.TimeoutException):
                self.rfile.read()  # Returns when the client gives up.
            self.close_connection = True
            return
        self.send_response(response.status_code)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.content)

    do_POST = do_PUT = do_DELETE = do_PATCH = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Keep requests off the terminal."""


@contextmanager
def serve(respond: Respond, port: int) -> Iterator[str]:
    with _Server(respond, port) as server:
        Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()
            for client in list(server.clients):
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
