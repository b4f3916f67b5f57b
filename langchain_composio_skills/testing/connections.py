"""Who is signed in to what. As in the service, a connection belongs to a user and outlives any session."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from threading import RLock

CREATED_AT = "2026-01-01T00:00:00.000Z"
_DEFAULT = "default"


@dataclass
class Account:
    id: str
    user_id: str
    toolkit: str
    alias: str
    status: str
    revoked: bool = False
    """The app has withdrawn its token, which Composio does not know."""


class Connections:
    def __init__(self, connected: Iterable[str]) -> None:
        self.links: list[str] = []
        self.refusals: dict[str, str] = {}
        self._initial = frozenset(connected)
        self._accounts: dict[tuple[str, str], list[Account]] = {}
        self._pending: dict[str, Account] = {}
        self._ids = count(1)
        self._lock = RLock()

    def active(self, user_id: str, toolkit: str) -> list[Account]:
        with self._lock:
            return [account for account in self._all(user_id, toolkit) if account.status == "ACTIVE"]

    def current(self, user_id: str, toolkit: str) -> Account | None:
        """An active account, else the latest attempt at one."""
        with self._lock:
            return next(iter(self.active(user_id, toolkit) or self._all(user_id, toolkit)[-1:]), None)

    def connect(self, user_id: str, toolkit: str, alias: str | None) -> None:
        with self._lock:
            self._activate(self._add(user_id, toolkit, alias or _DEFAULT))

    def expire(self, user_id: str, toolkit: str) -> None:
        with self._lock:
            for account in self.active(user_id, toolkit):
                account.status = "EXPIRED"

    def revoke(self, user_id: str, toolkit: str) -> None:
        with self._lock:
            for account in self.active(user_id, toolkit):
                account.revoked = True

    def issue_link(self, user_id: str, toolkit: str, origin: str) -> tuple[str, Account]:
        with self._lock:
            url = f"{origin}/link/lk_{len(self.links) + 1:04}"
            self.links.append(url)
            self._pending[url] = self._add(user_id, toolkit, _DEFAULT)
            return url, self._pending[url]

    def sign_in(self, url: str | None) -> None:
        with self._lock:
            if url is not None and url not in self._pending:
                raise ValueError(f"The link {url} is expired, used or unknown. Ask for a new one.")
            for link in [url] if url else list(self._pending):
                self._activate(self._pending.pop(link))

    def expire_links(self) -> None:
        with self._lock:
            for account in self._pending.values():
                account.status = "EXPIRED"
            self._pending.clear()

    def _all(self, user_id: str, toolkit: str) -> list[Account]:
        if (user_id, toolkit) not in self._accounts:
            self._accounts[user_id, toolkit] = []
            if toolkit in self._initial:
                self.connect(user_id, toolkit, None)
        return self._accounts[user_id, toolkit]

    def _add(self, user_id: str, toolkit: str, alias: str) -> Account:
        accounts = self._all(user_id, toolkit)
        accounts.append(Account(f"ca_{next(self._ids):04}", user_id, toolkit, alias, "INITIATED"))
        return accounts[-1]

    def _activate(self, account: Account) -> None:
        for replaced in self.active(account.user_id, account.toolkit):
            if replaced.alias == account.alias:
                replaced.status = "EXPIRED"
        account.status = "ACTIVE"
