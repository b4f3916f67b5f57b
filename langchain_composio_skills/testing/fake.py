"""The fake's controls.

It stands in at the HTTP boundary, so the real SDK builds every request and parses every reply, and the code under test
cannot tell. It follows Composio's published types and recorded replies; it is not checked against the live service.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import httpx
from composio import Composio

from .apps import APP_TOOLS, Apps
from .catalog import SKILLS, Json, Skill, Tool
from .faults import ROUTES, SIGN_OUTS, Fault
from .meta import META_TOOLS
from .routes import respond, serve
from .world import Connections, Session, World


class FakeComposio:
    """Composio with Slack, Gmail, GitHub and Google Sheets, in memory. Safe to share between threads.

    ```python
    fake = FakeComposio()
    session = fake.client().sessions.create(user_id="u1")
    session.execute("SLACK_SEND_MESSAGE", arguments={"channel": "eng", "text": "Shipped"})
    assert fake.apps("u1").slack.posted[0]["text"] == "Shipped"
    ```

    It has skills for posting to Slack, for fetching, sending and archiving email, and for appending to a sheet. The
    one for listing GitHub issues is wrong on purpose. Sessions honour `toolkits`, `tools`, `tags`,
    `connected_accounts` and `manage_connections`, but not hooks or `require_approval`.

    Args:
        connected: The toolkits that every user starts signed in to.
        emails: The size of each user's inbox.
        issues: The number of issues in each user's acme/api repository.
        awkward: Give the real apps' awkward shapes: pull requests among the issues, a Slack search that covers one page
            of channels, and sheets as text with their blanks left out.
        latency: Seconds that each request takes.
        api_key: The key that it accepts.

    Attributes:
        workbench: `(user_id, code) -> stdout`, which answers for the remote workbench. The fake never runs code.
        offload_threshold: Characters above which a COMPOSIO_MULTI_EXECUTE_TOOL reply becomes a preview and a file.
        requests: Every API request in order, refused ones too. A COMPOSIO_MULTI_EXECUTE_TOOL batch is one request.
        links: Every sign-in link issued, in order.
        files: By path, the whole replies that were swapped for a preview.
        uploads: The bytes of each uploaded file, by the `s3key` that a tool is given for it.
    """

    def __init__(
        self,
        *,
        connected: Iterable[str] = ("slack", "gmail", "github", "googlesheets"),
        emails: int = 45,
        issues: int = 60,
        awkward: bool = False,
        latency: float = 0.0,
        api_key: str = "fake-key",
    ) -> None:
        self.api_key = api_key
        self.latency = latency
        self.offload_threshold = 20_000
        self.workbench: Callable[[str, str], str] = lambda user_id, code: ""
        self._world = World(
            self,
            Connections(_listed("connected", connected)),
            partial(Apps, emails=emails, issues=issues, awkward=awkward),
            {tool.slug: tool for tool in (*META_TOOLS, *APP_TOOLS)},
            list(SKILLS),
        )
        self.requests = self._world.requests
        self.links = self._world.connections.links
        self.files = self._world.files
        self.uploads = self._world.storage.uploads

    def client(self, **sdk_options: Any) -> Composio[Any, Any]:
        """The real SDK, telemetry off, talking to this fake in process, or over HTTP given `serve`'s `base_url`."""
        options: Json = {"api_key": self.api_key, "allow_tracking": False}
        if "base_url" not in sdk_options:
            transport = httpx.MockTransport(partial(respond, self._world))
            options |= {"base_url": "https://composio.test", "http_client": httpx.Client(transport=transport)}
        return Composio(**options | sdk_options)

    @contextmanager
    def serve(self, port: int = 0) -> Iterator[str]:
        """Listen on loopback for the length of a `with` block, which gets the URL. Opening a link there signs in."""
        with serve(partial(respond, self._world), port) as url:
            try:
                yield url
            finally:
                self.release()

    def apps(self, user_id: str) -> Apps:
        """A user's own `.slack`, `.gmail`, `.github` and `.sheets`, to seed and to assert on."""
        return self._world.apps(user_id)

    def calls(self, slug: str) -> list[Json]:
        """The arguments of each request for this tool."""
        return [request.arguments for request in self.requests if request.target == slug]

    @property
    def sessions(self) -> list[Session]:
        """Every session made, in order, with its `id`, `user_id` and whether it is `deleted`."""
        return list(self._world.sessions.values())

    def add_tool(
        self,
        slug: str,
        handler: Callable[[Json], Json] | None,
        *,
        input_schema: Any = None,
        description: str = "",
        toolkit: str | None = None,
        tags: Sequence[str] | None = None,
        no_auth: bool = False,
    ) -> None:
        """Add a tool, or replace the given parts of one that exists.

        `handler` takes the arguments and returns the data, or raises `AppError`; `None` keeps what the tool does.
        `input_schema` is served as it is, even if malformed. `toolkit` defaults to the slug's prefix. Unless the tool
        is `no_auth`, users need a connection to it: see `connected` and `connect`.
        """
        world = self._world
        if handler is None and slug not in world.tools:
            raise ValueError(f"There is no tool {slug} to change. Give a handler to add it.")
        tool = world.tools.get(slug) or Tool(slug, world.toolkit_of(slug))
        world.tools[slug] = replace(
            tool,
            run=tool.run if handler is None else lambda call: handler(call.arguments),
            input_schema=tool.input_schema if input_schema is None else input_schema,
            description=description or tool.description,
            toolkit=(toolkit or tool.toolkit).lower(),
            tags=tool.tags if tags is None else _listed("tags", tags),
            no_auth=no_auth or tool.no_auth,
        )

    def add_skill(
        self,
        use_case: str,
        *,
        tools: Sequence[str],
        related: Sequence[str] = (),
        steps: Sequence[str] = (),
        pitfalls: Sequence[str] = (),
        snippets: Sequence[Json] = (),
    ) -> None:
        """Answer searches like `use_case` with this. The later skill wins a tie, and the tools need not exist.

        A snippet is `{"description": ..., "code": ...}`. With no steps, pitfalls or snippets it is a fixed list of
        tools, which `search_strategy="tool_search"` returns too.
        """
        parts: Json = {"tools": tools, "related": related, "steps": steps, "pitfalls": pitfalls, "snippets": snippets}
        self._world.skills.append(Skill(use_case, **{name: _listed(name, part) for name, part in parts.items()}))

    def connect(self, user_id: str, toolkit: str, account: str | None = None) -> None:
        """Sign a user in under the alias `account` (else "default"). With two aliases, each call must name one."""
        self._world.connections.connect(user_id, toolkit, account)

    def account_ids(self, user_id: str, toolkit: str) -> list[str]:
        """Those of a user's active accounts, oldest first, to which `connected_accounts` can pin a session."""
        return [account.id for account in self._world.connections.active(user_id, toolkit)]

    def disconnect(self, user_id: str, toolkit: str) -> None:
        """Expire all of a user's accounts for a toolkit."""
        self._world.connections.expire(user_id, toolkit)

    def sign_in(self, url: str | None = None) -> None:
        """Follow a sign-in link as its user would; by default, every link that is still open."""
        self._world.connections.sign_in(url)

    def expire_links(self) -> None:
        """Let the open links lapse: their accounts go from INITIATED to EXPIRED."""
        self._world.connections.expire_links()

    def refuse_connection(self, toolkit: str, message: str) -> None:
        """Make attempts to connect a toolkit fail with this message."""
        self._world.connections.refusals[toolkit] = message

    def delete_sessions(self) -> None:
        """Make every session so far a 404."""
        for session in self.sessions:
            session.deleted = True

    def fail(self, target: str, fault: int | str, *, times: int | None = 1, after: int = 0, **details: Any) -> None:
        """Make `times` requests fail (`None`: all), once `after` more have come. Faults due together fire in turn.

        `target` is a tool's slug (calls inside a batch are not requests), or a route: "sessions", "toolkits", "tools",
        "tags", "uploads", "link" or "accounts". The SDK itself retries routes, unless its `max_retries` is 0.

        | `fault` | The tool runs | The client gets | `details` |
        |---|---|---|---|
        | 400 to 599 | no | That HTTP status | `message`, `retry_after`, `suggested_fix` |
        | "refuse" | no | The app's refusal, inside a 200 | `message`, `status`, `shape` |
        | "quota" | no | The app's 429 for a quota by the minute, with no `Retry-After` | `seconds` |
        | "half" | on half of its longest list | A success that lists the other half as errors | `message` |
        | "fatal_error" | yes | Slack's `fatal_error`, inside a success | |
        | "too_large" | yes | A 413; with `over`, only if a list in the reply has more items | `over` |
        | "stall" | yes | The reply after `seconds` or `release()`, unless its own timeout comes first | `seconds` |
        | "drop" | yes | A dead connection | |
        | "timeout" | yes | A read timeout: at once in process, after its own `timeout` over HTTP | |
        | "crash" | yes | A 500 | |
        | "malformed" | yes | Broken JSON in a 200 | |
        | "blocked" | no | A hook's block | `message` |
        | "response_blocked" | yes | A hook's block | `message` |
        | "input_required" | once accepted | The question "confirm", until it is answered | `message`, `schema` |
        | "approval" | once approved | Composio's form: `approve`, `always_approve` (for the session) or `deny` | |
        | "disconnect" | no | No active connection, from now on | |
        | "expired" | no | A 410 for an expired account, and then no active connection | |
        | "revoked" | no | `token_revoked` inside a success, from an active account, until a new sign-in | |
        | "query_error" | | One failed query in a search; a rate limit by default | `message`, `index` (from 1) |
        | "reply" | no | `data`, as failed if there is an `error` | `data`, `error` |

        With a `shape`, Composio calls the refusal a success, and only the app's data says no: "ok_false", "error",
        "status", "status_code", "nested", "graphql" or "user_errors". A "quota" with `seconds` refuses every request
        for that long, whatever `times` is. For a standing limit on pages, give "too_large" `times=None`.
        """
        if target not in self._world.tools and target not in ROUTES:
            raise ValueError(f"Unknown target {target!r}. Use one of {ROUTES} or a tool's slug; add_tool adds one.")
        planned = Fault(target, fault, details, times, after)
        if fault in SIGN_OUTS and self._world.tools[target].no_auth:
            raise ValueError(f"{target} has no connection to lose. Set {fault!r} on a tool that needs a sign-in.")
        self._world.faults.add(planned)

    def release(self) -> None:
        """End every "stall" set so far, and deliver the replies that they hold. Leaving `serve` does so too."""
        self._world.faults.release()


def _listed(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str):
        raise TypeError(f"{name} takes a list, not a string. Write [{values!r}].")
    return list(values)
