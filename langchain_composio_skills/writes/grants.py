"""Standing approvals. One only ever turns the policy's "ask" into "allow", and only for the user who gave it."""

import time
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, TypedDict

from langgraph.store.base import BaseStore

from langchain_composio_skills.storage import user_shelf
from langchain_composio_skills.text import Json, digest

_DAY = 86_400


class Grant(TypedDict):
    id: str
    tool: str
    account: str | None
    arguments: Json
    """Those that a write must have, and it may have no others but those in `vary`."""
    vary: list[str]
    at: datetime
    expires: datetime


class Grants:
    """A grant's id is a digest of all that a write must share with it, so a write is covered if it has the same id.

    `identity` is whatever else decides which account of the app a tool reaches.
    """

    def __init__(self, store: BaseStore, user_id: str) -> None:
        self._shelf = user_shelf(store, user_id, "grants")

    def give(
        self, tool: str, account: str | None, identity: Any, arguments: Json, vary: list[str], days: float
    ) -> None:
        now, vary = time.time(), sorted(set(vary))
        grant = {"tool": tool, "account": account, "arguments": fixed_part(arguments, vary), "vary": vary}
        times = {"at": now, "expires": now + days * _DAY}
        self._shelf.put(_id(tool, account, identity, arguments, vary), {**grant, **times})

    def cover(self, tool: str, account: str | None, identity: Any, requests: list[Json]) -> bool:
        """Whether each of the requests, given by its arguments, has a live grant."""
        ids = {grant["id"]: tuple(grant["vary"]) for grant in self.live() if grant["tool"] == tool}
        varying = set(ids.values())
        return all(any(_id(tool, account, identity, each, vary) in ids for vary in varying) for each in requests)

    def live(self) -> list[Grant]:
        """Newest first."""
        saved = sorted(self._shelf.scan().items(), key=lambda pair: -pair[1]["at"])
        return [_grant(id_, value) for id_, value in saved if value["expires"] > time.time()]

    def revoke(self, id_: str) -> bool:
        """False if there is no such grant."""
        if exists := self._shelf.get(id_) is not None:
            self._shelf.delete(id_)
        return exists


def fixed_part(arguments: Json, vary: Collection[str]) -> Json:
    return {name: value for name, value in arguments.items() if name not in vary}


def _id(tool: str, account: str | None, identity: Any, arguments: Json, vary: Collection[str]) -> str:
    return digest(tool, account, identity, fixed_part(arguments, vary), sorted(vary))


def _grant(id_: str, saved: Json) -> Grant:
    return Grant(
        id=id_,
        tool=saved["tool"],
        account=saved["account"],
        arguments=saved["arguments"],
        vary=saved["vary"],
        at=datetime.fromtimestamp(saved["at"], UTC),
        expires=datetime.fromtimestamp(saved["expires"], UTC),
    )
