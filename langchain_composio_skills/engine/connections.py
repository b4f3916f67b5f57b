"""Whether the user has signed in to the apps that a task needs, and links for those where they have not."""

from collections.abc import Iterable

from langchain_composio_skills.engine.answers import ConnectionAnswer, Question
from langchain_composio_skills.engine.records import Toolkit
from langchain_composio_skills.engine.shortfalls import Stop
from langchain_composio_skills.gateway import MetaTools


class Connections:
    def __init__(self, toolkits: dict[str, Toolkit], meta: MetaTools) -> None:
        self._toolkits, self._meta = toolkits, meta

    def missing(self, needed: Iterable[str]) -> list[str]:
        """Those that are not known to be connected."""
        return [name for name in dict.fromkeys(needed) if name and not self._toolkits.get(name, {}).get("active")]

    def look_up(self, names: list[str], *, again: bool = False) -> None:
        """Ask Composio whether the user has signed in, where we have not asked before, or `again`."""
        names = [name for name in names if again or "active" not in self._toolkits.get(name, {})]
        active = self._meta.connections(names) if names else {}
        for name in names:
            self._toolkits.setdefault(name, {})["active"] = bool(active.get(name))

    def make_links(self, names: list[str]) -> None:
        """Get a link for each. The gateway gives the same link again for as long as it can be used."""
        stale = {name: self._toolkits[name].pop("stale", False) for name in names}
        for afresh in sorted(set(stale.values())):
            for name, result in self._meta.connect([n for n in stale if stale[n] == afresh], afresh=afresh).items():
                if "error" in result:
                    text = f"{name} could not be connected"
                    raise Stop("connection", f"{text}.", f"{text}: {result['error']}")
                self._toolkits[name].update({"url": result["url"]} if "url" in result else {"active": True})

    def question(self, names: list[str]) -> Question:
        """The sign-in to put to the user. An answer of "done" is checked, never taken on trust."""
        links = [{"toolkit": name, "url": self._toolkits[name]["url"]} for name in names]

        def apply(answer: ConnectionAnswer) -> None:
            if answer.action == "decline":
                raise Stop("connection", f"The sign-in to {', '.join(names)} was declined.")
            self.look_up(names, again=True)

        where = "; ".join(f"{link['toolkit']} at {link['url']}" for link in links)
        unattended = Stop("connection", f"Sign in, then run the task again: {where}", status="needs_connection")
        return Question(
            {"type": "connection_required", "connections": links}, ConnectionAnswer, names, apply, unattended
        )
