"""Composio's HTTP routes, as one function from request to response, and a loopback server for other processes.

A lost reply is raised as the httpx error that the client should see. The server loses it on a real socket.
"""

import base64
import json
import logging
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import responses
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

import httpx

from .catalog import Json, Tool
from .execution import answers, execute
from .faults import Fault, HttpError, deliver, json_response
from .world import CREATED_AT, PREFIX, Call, LoggedRequest, Session, World, custom_tools

logger = logging.getLogger(__name__)

_PATH = re.compile(
    r"/api/v3(?:\.1)?/(?:(?P<tags>tools)|(?P<uploads>files/upload/request)|(?P<accounts>connected_accounts)"
    r"|tool_router/session(?:/(?P<id>[^/]+)(?:/(?P<action>\w+))?)?)"
)
_TARGETS = {None: "sessions", "attach": "sessions", "toolkits": "toolkits", "tools": "tools", "link": "link"}
_SLUG_FIELDS = {"execute": "tool_slug", "execute_meta": "slug"}


def respond(world: World, http: httpx.Request) -> httpx.Response:
    time.sleep(world.settings.latency)
    if http.url.path.startswith(PREFIX):
        return world.storage.respond(http)
    try:
        return _open_link(world, http) if http.url.path.startswith("/link/") else _api(world, http)
    except HttpError as error:
        return error.response


def _api(world: World, http: httpx.Request) -> httpx.Response:
    path = _PATH.fullmatch(http.url.path)
    if not path or path["action"] not in _TARGETS.keys() | _SLUG_FIELDS.keys() or http.method in ("PATCH", "PUT"):
        raise HttpError(404, "Route_NotFound", f"FakeComposio does not serve {http.method} {http.url.path}")
    body = _body(http)
    session = world.sessions.get(path["id"])
    if slug_field := _SLUG_FIELDS.get(path["action"]):
        target, arguments = str(body.get(slug_field)), body.get("arguments") or {}
    else:
        target, arguments = next(filter(path.group, ("tags", "uploads", "accounts")), _TARGETS[path["action"]]), body
    user_id = session.user_id if session else body.get("user_id")
    request = LoggedRequest(target, user_id, path["id"], arguments, body.get("account"))
    world.requests.append(request)

    if http.headers.get("x-api-key") != world.settings.api_key:
        raise HttpError(401, "HTTP_Unauthorized", "Invalid API key", "Use the key that the fake was given.")
    if path["id"] and (session is None or session.deleted):
        raise HttpError(404, "ToolRouterV2_SessionNotFound", f"Tool router session {path['id']} not found")
    fault = world.faults.take(target, answers=answers(body))
    if fault and isinstance(fault.kind, int):
        phrase = responses.get(fault.kind, "Error")
        raise HttpError(fault.kind, f"HTTP_{phrase.replace(' ', '')}", **{"message": phrase, **fault.details})
    try:
        response = json_response(200, _route(world, http, body, request, fault))
    except HttpError as error:
        response = error.response
    except Exception as error:
        logger.exception("FakeComposio failed on %s", target)
        raise HttpError(500, "HTTP_InternalServerError", f"{target} raised {error!r}") from error
    return deliver(http, response, fault)


def _body(http: httpx.Request) -> Json:
    if http.method == "GET":
        return {name: ",".join(http.url.params.get_list(name)) for name in http.url.params}
    try:
        body = json.loads(http.content or b"{}")
    except ValueError:
        body = None
    if not isinstance(body, dict) or not isinstance(body.get("arguments") or {}, dict):
        raise HttpError(400, "Validation_Error", "The body, and any arguments in it, must be JSON objects.")
    return body


def _route(world: World, http: httpx.Request, body: Json, request: LoggedRequest, fault: Fault | None) -> Json:
    origin = f"{http.url.scheme}://{http.url.netloc.decode()}"
    experimental = body.get("experimental") or {}
    if request.target == "tags":
        return _tags(world, body)
    if request.target == "uploads":
        return world.storage.sign(origin, body)
    if request.target == "accounts":
        return _accounts(world, body)
    if not request.session_id:
        if not request.user_id:
            raise HttpError(400, "Validation_Error", "A session needs a user_id.")
        request.session_id = f"trs_{next(world.ids):06}"
        world.sessions[request.session_id] = Session(request.session_id, request.user_id, body)
    session = world.sessions[request.session_id]
    match request.target:
        case "sessions" if http.method == "DELETE":
            session.deleted = True
            return {"session_id": session.id, "deleted": True}
        case "sessions":
            return session.describe(origin, experimental)
        case "toolkits":
            return _toolkits(world, session, body)
        case "link":
            return _link(world, session, origin, str(body.get("toolkit")))
        case "tools":
            tools = [*(world.tools[slug] for slug in session.meta_tools), *filter(session.preloads, world.app_tools())]
            return _listing([_tool(tool) for tool in tools])
    call = Call(
        world, session, origin, request.target, request.arguments, request.account, custom_tools(experimental), fault
    )
    return execute(call, body, request)


def _tags(world: World, query: Json) -> Json:
    if "tool_slugs" in query:
        tools = [world.tools[slug] for slug in query["tool_slugs"].split(",") if slug in world.tools]
    else:
        tools = [t for t in world.app_tools() if t.toolkit in query.get("toolkit_slug", t.toolkit).lower().split(",")]
    return _page([_tool(tool) for tool in tools], query)


def _page(items: list[Json], query: Json) -> Json:
    """20 items unless `limit` asks for up to 1,000. A cursor holds the page's number and its size."""
    try:
        cursor = base64.b64decode(query["cursor"]).decode() if "cursor" in query else f"1:{query.get('limit', 20)}"
        number, size = (int(float(part)) for part in cursor.split(":"))
    except (ValueError, OverflowError):
        number = size = 0
    if number < 1 or not 1 <= size <= 1_000:
        raise HttpError(400, "Validation_Error", "limit must be from 1 to 1000, and cursor must come from a reply.")
    pages = max(1, -(-len(items) // size))
    return {
        "items": items[(number - 1) * size : number * size],
        "next_cursor": base64.b64encode(f"{number + 1}:{size}".encode()).decode() if number < pages else None,
        "current_page": number,
        "total_pages": pages,
        "total_items": len(items),
    }


def _tool(tool: Tool) -> Json:
    versions = {"version": "latest", "available_versions": ["latest"], "is_deprecated": False}
    return {
        "slug": tool.slug,
        "name": tool.slug,
        "description": tool.description,
        "toolkit": {"slug": tool.toolkit, "name": tool.toolkit, "logo": ""},
        "input_parameters": {"title": tool.slug, **tool.input_schema} if tool.meta else tool.input_schema,
        "output_parameters": {},
        "tags": list(tool.tags),
        "no_auth": tool.no_auth,
        "scopes": [],
        "deprecated": {"displayName": tool.slug, "toolkit": {"logo": ""}, **versions},
        **versions,
    }


def _toolkits(world: World, session: Session, query: Json) -> Json:
    known, items = world.toolkits(), []
    for slug in filter(session.allows_toolkit, query["toolkits"].split(",") if query.get("toolkits") else known):
        active, attempts = session.active(world.connections, slug), session.accounts(world.connections, slug)
        account = active[0] if active else attempts[-1] if attempts else None
        connected = "true" if active else "false"
        if (slug not in known and account is None) or query.get("is_connected", connected) != connected:
            continue
        item: Json = {
            "slug": slug,
            "name": slug,
            "enabled": True,
            "is_no_auth": not known.get(slug, True),
            "composio_managed_auth_schemes": ["OAUTH2"],
            "meta": {"description": f"The {slug} toolkit.", "logo": ""},
            "connected_account": None,
        }
        if account:
            item["connected_account"] = {
                "id": account.id,
                "user_id": account.user_id,
                "status": account.status,
                "created_at": CREATED_AT,
                "auth_config": {"id": f"ac_{slug}", "auth_scheme": "OAUTH2", "is_composio_managed": True},
            }
        items.append(item)
    return _listing(items)


def _accounts(world: World, query: Json) -> Json:
    users, toolkits, statuses = (query.get(name, "").split(",") for name in ("user_ids", "toolkit_slugs", "statuses"))
    accounts = [account for user in users for name in toolkits for account in world.connections.accounts(user, name)]
    items = [
        {"id": each.id, "user_id": each.user_id, "alias": each.alias, "status": each.status}
        | {"toolkit": {"slug": each.toolkit}, "created_at": CREATED_AT}
        for each in accounts
        if each.status in statuses or "statuses" not in query
    ]
    return _page(items, query)


def _link(world: World, session: Session, origin: str, toolkit: str) -> Json:
    if not session.allows_toolkit(toolkit):
        message = f"[Session Restriction] Toolkit '{toolkit}' is not allowed for this session"
        raise HttpError(400, "ToolRouterV2_ToolkitNotAllowed", message)
    if not world.toolkits().get(toolkit) or toolkit in world.connections.refusals:
        raise HttpError(400, "Validation_Error", world.connections.refusals.get(toolkit, f"{toolkit} takes no sign-in"))
    url, account = world.connections.issue_link(session.user_id, toolkit, origin)
    return {"redirect_url": url, "link_token": url.rpartition("/")[2], "connected_account_id": account.id}


def _open_link(world: World, http: httpx.Request) -> httpx.Response:
    try:
        world.connections.sign_in(str(http.url))
    except ValueError as error:
        return httpx.Response(410, text=str(error))
    return httpx.Response(200, text="Signed in to the fake app. You can close this page.")


def _listing(items: list[Json]) -> Json:
    return {"items": items, "next_cursor": None, "current_page": 1, "total_pages": 1, "total_items": len(items)}


@contextmanager
def serve(respond: Callable[[httpx.Request], httpx.Response], port: int) -> Iterator[str]:
    clients: set[socket.socket] = set()

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            clients.add(self.connection)
            with suppress(ConnectionError):
                super().handle()
            clients.discard(self.connection)

        def do_GET(self) -> None:
            content = self.rfile.read(int(self.headers.get("content-length", 0)))
            request = httpx.Request(self.command, url + self.path, headers=self.headers.items(), content=content)
            try:
                response = respond(request)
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

    with Server(("127.0.0.1", port), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()
            for client in list(clients):
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
