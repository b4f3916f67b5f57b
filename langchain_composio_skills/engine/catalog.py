"""The tools that a thread may call, which a search returned or the program named, and the sign-ins that they need."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

from langchain_composio_skills.engine.answers import ConnectionAnswer, Question
from langchain_composio_skills.engine.records import Thread, Tool, Toolkit
from langchain_composio_skills.engine.services import Pitfalls, Rules
from langchain_composio_skills.engine.shortfalls import Stop
from langchain_composio_skills.files import Folder
from langchain_composio_skills.gateway import MetaTools
from langchain_composio_skills.gateway.meta import META_TOOLS, WORKBENCH
from langchain_composio_skills.gateway.scope import Scope
from langchain_composio_skills.paging import Paging, detect
from langchain_composio_skills.schemas import Schema, SchemaError, compile_schema, is_read, tool_name
from langchain_composio_skills.skills import Connection, ToolInfo
from langchain_composio_skills.text import in_words

MISSING = "does not exist"
_KEPT_TOOLS = 100
_MOST_BOUND = 112
"""OpenAI takes 128 tools, and a driver adds some of its own. The others stay listed, and can be called."""


class Catalog:
    def __init__(self, thread: Thread, rules: Rules, meta: MetaTools, folder: Folder | None) -> None:
        self.tools, self.bound, self.toolkits = thread["tools"], thread["bound"], thread["toolkits"]
        self._rules, self._meta, self._folder = rules, meta, folder
        self._schemas: dict[str, Schema] = {}

    @cached_property
    def scope(self) -> Scope:
        return self._meta.client.scope()

    def permits(self, slug: str) -> bool:
        """Whether this run may use a tool. One that is ruled out stays in the thread, since a later run may have it.

        That a tool does not exist is another fault, found elsewhere. The program's own are not the session's to rule.
        """
        is_own = slug in self._rules.own_tools or slug == WORKBENCH or slug.startswith("LOCAL_")
        if is_own or not self.scope.is_restricted or not (listing := self._meta.client.listing(slug)):
            return True
        toolkit = listing.toolkit or self.toolkit_of(slug) or slug.lower().partition("_")[0]
        return self.scope.has_tool(slug, toolkit, listing.tags)

    def permitted(self, slugs: Iterable[str]) -> list[str]:
        slugs = list(slugs)
        if slugs and self.scope.is_restricted:
            self._rules.gateway.prefetch_tags(slug for slug in slugs if slug not in self._rules.own_tools)
        return list(filter(self.permits, slugs))

    def note_pitfalls(self, given: Pitfalls) -> None:
        """Give each tool the program's pitfalls for it and for its toolkit."""
        for slug, tool in self.tools.items():
            texts = [*given.get(slug.upper(), ()), *given.get(tool["toolkit"].upper(), ())]
            tool["own_pitfalls"] = list(dict.fromkeys(texts)) if texts and self.permits(slug) else []

    def pitfalls(self, slug: str) -> list[str]:
        """Composio's, and then the program's."""
        tool = self.tools.get(slug)
        return list(dict.fromkeys([*tool["pitfalls"], *tool.get("own_pitfalls", ())])) if tool else []

    def add(self, info: ToolInfo) -> None:
        """Add a tool, or what has been learned of one."""
        self._schemas.pop(info.slug, None)
        known = self.tools.pop(info.slug, None) or Tool(toolkit="", description="", schema=None, pitfalls=[])
        self.tools[info.slug] = Tool(
            toolkit=info.toolkit or known["toolkit"],
            description=info.description or known["description"],
            schema=known["schema"] if info.input_schema is None else info.input_schema,
            pitfalls=known["pitfalls"],
            own_pitfalls=known.get("own_pitfalls", []),
        )

    def add_by_name(self, slugs: Iterable[str], toolkits: Iterable[str] = ()) -> None:
        """Add tools of which only the slug is known. Loading a schema corrects the guess at its toolkit."""
        for slug in slugs:
            if slug not in self.tools and slug not in META_TOOLS:
                owners = [toolkit for toolkit in toolkits if slug.lower().startswith(f"{toolkit}_")]
                self.add(ToolInfo(slug, max(owners, key=len, default=slug.lower().partition("_")[0] or "?"), "", None))

    def add_custom(self, tools: Iterable[ToolInfo]) -> None:
        """Add tools of the session or the program, which know better than a search whether they need a sign-in."""
        for info in tools:
            self.add(info)
            self.tools[info.slug]["toolkit"] = info.toolkit

    def remove(self, slug: str) -> None:
        self.tools.pop(slug, None)
        self.bound[:] = [bound for bound in self.bound if bound != slug]

    def trim(self) -> None:
        """Before a new task: forget old tools, the program's (which it names afresh), and who was not signed in."""
        for age, (slug, tool) in enumerate(reversed(list(self.tools.items()))):
            if age >= _KEPT_TOOLS or not tool["toolkit"]:
                self.remove(slug)
        for toolkit in self.toolkits.values():
            if not toolkit.get("active"):
                toolkit.pop("active", None)

    def load(self, slugs: list[str]) -> dict[str, str]:
        """Fetch the schemas that are missing, in one batch, and bind the tools. Gives why any cannot be used."""
        self._rules.gateway.prefetch_tags(slug for slug in slugs if self.toolkit_of(slug))
        faults = self.fetch_schemas(slugs)
        self.bound += [slug for slug in slugs if slug not in faults and slug not in self.bound]
        spare = [slug for slug in self.bound if slug not in slugs and not self.is_named(slug)]
        for slug in [*spare, *reversed(slugs)][: max(0, len(self.bound) - _MOST_BOUND)]:
            self.bound[:] = [bound for bound in self.bound if bound != slug or self.is_named(slug)]
        return faults

    def fetch_schemas(self, slugs: list[str]) -> dict[str, str]:
        error = None
        if missing := [slug for slug in slugs if self.tools[slug]["schema"] is None]:
            found, error = self._meta.schemas(missing)
            for slug in found.keys() & missing:
                self.add(found[slug])
        faults = {slug: fault for slug in slugs if (fault := _fault(self.tools[slug]["schema"], error))}
        for slug in () if error else faults:  # after an error it stays listed, and may be tried again
            self.remove(slug)
        return faults

    def find(self, name: str) -> str | None:
        """The slug for a name as the asker wrote it."""
        if name in self.tools:
            return name
        return next((slug for slug in self.tools if name.upper() in (slug, tool_name(slug).upper())), None)

    def toolkit_of(self, slug: str) -> str:
        """Empty for a tool that needs no connection."""
        return self.tools[slug]["toolkit"] if slug in self.tools else ""

    def connection_of(self, slug: str) -> Toolkit:
        return self.toolkits.get(self.toolkit_of(slug), {})

    def is_named(self, slug: str) -> bool:
        """Whether the program named the tool, so that no search may take it away."""
        return slug in self._rules.pinned or not self.toolkit_of(slug)

    def schema(self, slug: str) -> Schema:
        if slug not in self._schemas:
            self._schemas[slug] = compile_schema(self.tools[slug]["schema"])
        schema = self._schemas[slug]
        return schema.taking_names(self._folder.describe) if self._folder and self.toolkit_of(slug) else schema

    def takes_files(self, slug: str) -> bool:
        return bool(self.toolkit_of(slug)) and self.schema(slug).takes_files

    def paging(self, slug: str) -> Paging | None:
        """How the tool pages, if it does."""
        if slug in self._rules.own_tools or slug not in self.tools:
            return None
        return self._rules.paging.get(slug) or detect(self.tools[slug]["schema"])

    def extra_name(self, slug: str, name: str) -> str:
        """The name of an argument that we add to a tool, which may have one of its own by that name."""
        return f"composio_{name}" if self.schema(slug).has_argument(name) else name

    def reads(self, slug: str, *, by_name: bool = False) -> bool:
        """Whether a tool only reads. It waits for the tool's tags, unless `by_name`."""
        if slug.upper() in self._rules.reads:
            return True
        if slug in self._rules.own_tools:
            return slug in self._rules.own_reads
        if toolkit := self.toolkit_of(slug):
            return is_read(slug, () if by_name else self._meta.client.tags(slug), toolkit)
        return slug != WORKBENCH and is_read(slug, toolkit="local")  # the prefix of a session's custom tools


def _fault(schema: object, error: str | None) -> str | None:
    if schema is None:
        return f"could not be loaded ({error})" if error else MISSING
    try:
        compile_schema(schema)
    except SchemaError as problem:
        return f"has a malformed schema and cannot be used ({problem})"
    return None


def note_connections(toolkits: dict[str, Toolkit], found: Mapping[str, Connection]) -> None:
    """Keep what a search said of them."""
    for name, connection in found.items():
        toolkit = toolkits.setdefault(name, {})
        toolkit["active"], toolkit["me"] = connection.active, connection.me
        toolkit["accounts"], toolkit["account_required"] = list(connection.accounts), connection.account_required


class Connections:
    def __init__(self, toolkits: dict[str, Toolkit], meta: MetaTools) -> None:
        self._toolkits, self._meta = toolkits, meta

    def missing(self, needed: Iterable[str]) -> list[str]:
        """Those that the run may use, and that are not known to be connected."""
        names = [name for name in dict.fromkeys(needed) if name and not self._toolkits.get(name, {}).get("active")]
        return [name for name in names if self._meta.client.scope().has_toolkit(name)]

    def learn_accounts(self, tools: dict[str, str]) -> None:
        """For tools that no search brought, given by toolkit. Only a search says whether an account must be named."""
        counts = self._meta.client.count_accounts(tools) if tools else Counter()
        known = {name: len(self._toolkits.get(name, {}).get("accounts", ())) or 1 for name in tools}
        if queries := [{"use_case": in_words(tools[name])} for name in tools if counts[name] not in (0, known[name])]:
            note_connections(self._toolkits, self._meta.search(queries, "tool_search", None).connections)

    def look_up(self, names: list[str], *, again: bool = False) -> None:
        """Ask Composio whether the user has signed in, where we have not asked before, or `again`."""
        names = [name for name in names if again or "active" not in self._toolkits.get(name, {})]
        for name, active in self._meta.connections(names).items():
            self._toolkits.setdefault(name, {})["active"] = bool(active)

    def make_links(self, names: list[str]) -> None:
        """Get a link for each. The gateway gives the same link again for as long as it can be used."""
        if tied := ", ".join(filter(self._meta.client.scope().pinned_accounts, names)):
            text = f"The {tied} account that must be used here is not active, and a new sign-in would not mend it."
            raise Stop("connection", text, f"{text} Reconnect that account, or change connected_accounts.")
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
