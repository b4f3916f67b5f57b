"""A user's open sign-in links, kept because each new link leaves another pending account at Composio.

Namespace `("composio_skills", "links", owner)`, with `url`, `expires` and the pending `account` under each toolkit.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from langchain_composio_skills.gateway.user import UserClient
from langchain_composio_skills.storage import Lease, Shelf

LINK_SECONDS = 600

Outcomes = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Connection:
    """What Composio says of a user and a toolkit."""

    active: bool
    dead_account: str | None
    """The account that it shows, if that has expired or failed."""

    def ends(self, link: dict[str, Any] | None) -> bool:
        """Whether a link is of no more use. A dead account from some earlier sign-in says nothing about it."""
        if link is None:
            return False
        return self.active or (self.dead_account is not None and link["account"] in (None, self.dead_account))


class Links:
    """Raises `NoSession` or `NotStarted` if Composio, or another worker that is waiting for it, takes too long."""

    def __init__(self, client: UserClient) -> None:
        self._client = client
        self._store = client.store or client.gateway.memory(client.user_id)
        self._owner = client.gateway.owner(client.user_id, client.session())
        self._shelf = Shelf(self._store, "links", self._owner)

    def get_or_make(self, toolkits: Sequence[str], make: Callable[[list[str]], Outcomes]) -> Outcomes:
        """Each toolkit's open link, or else its outcome from `make`. An outcome with a `url` also has an `account`."""

        def all_open() -> bool:
            return all(map(self._open, toolkits))

        with self._turn(unless=all_open):
            outcomes = {toolkit: link for toolkit in toolkits if (link := self._open(toolkit))}
            if missing := [toolkit for toolkit in toolkits if toolkit not in outcomes]:
                expires = time.time() + LINK_SECONDS
                outcomes |= make(missing)
                for toolkit in missing:
                    if "url" in outcomes[toolkit]:
                        self._shelf.put(toolkit, {**outcomes[toolkit], "expires": expires})
        return {
            name: {"url": outcomes[name]["url"]} if "url" in outcomes[name] else outcomes[name] for name in toolkits
        }

    def forget_ended(self, connections: dict[str, Connection]) -> None:
        def ended() -> list[str]:
            return [toolkit for toolkit, connection in connections.items() if connection.ends(self._shelf.get(toolkit))]

        if ended():
            with self._turn(unless=lambda: not ended()):
                for toolkit in ended():  # read again, since another worker may have replaced the link
                    self._shelf.delete(toolkit)

    def _open(self, toolkit: str) -> dict[str, Any] | None:
        link = self._shelf.get(toolkit)
        return link if link and time.time() < link["expires"] else None

    def _turn(self, unless: Callable[[], bool]) -> AbstractContextManager[None]:
        return self._client.deadline().holding(Lease(self._store, f"links-{self._owner}"), unless=unless)
