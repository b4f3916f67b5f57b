"""One seed's random turns, played for several users at once on one agent, and judged by what their apps hold.

Every write is an email, so that one list gives their order. An address, such as `n3.0@example.com`, names the call and
the row that asked for it. All that the policy, the hooks and the people decide follows from the seed, the user and the
call, so it does not depend on which thread comes first.
"""

import asyncio
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from random import Random

from langchain_core.caches import InMemoryCache
from langgraph.types import Command, interrupt

from langchain_composio_skills.testing import FakeComposio, call

from ..graph.harness import HostDriver
from .hosts import DRAFT, SEND, Hook, changed, refusal, reply_of
from .samples import FORWARD, mail_each

FETCH, BODY = "GMAIL_FETCH_EMAILS", "Hello there"
_FAULTS = ("refuse", 400, "drop", "timeout", "crash", "blocked")
_MOST_RUNS = 40


def _number(address):
    return address.partition(".")[0]


def _first_address(arguments):
    return arguments.get("recipient_email") or arguments.get("to") or arguments.get("sql", "''").split("'")[1]


@dataclass
class User:
    id: str
    approved: list = field(default_factory=list)
    """The address and body of each email that this user said yes to."""
    forbidden: set = field(default_factory=set)
    """Addresses that a hook or a person said no to before they were sent to."""
    sent_before: set = field(default_factory=set)
    """Addresses that had been sent to when the present run began."""
    is_hindered: bool = False
    runs: int = 0
    status: str | None = None


class Trial:
    def __init__(self, seed, kind, asynchronous):
        self.seed, self.in_host, self.asynchronous = seed, kind is HostDriver, asynchronous
        rng = Random(seed)
        self.fake = FakeComposio(emails=3)
        self.users = {name: User(name) for name in ("u0", "u1", "u2")[: rng.randint(2, 3)]}
        for name in self.users:
            self.fake.apps(name).gmail.messages[0]["subject"] = f"Secret of {name}"
        self.asked, self.forwarded, self._numbers, self._singles = [], set(), count(), []
        self.turns = [self._turn(rng, number) for number in range(rng.randint(1, 3))]
        self.faults = [rng.choice(_FAULTS) for _ in range(rng.choice([0, 0, 1, 3]))]
        for fault in self.faults:
            self.fake.fail(SEND, fault, after=rng.randrange(len(self.asked) * len(self.users) + 1))
        self.config = rng.choice([{}, {}, {}, {"max_concurrency": 2}, {"max_concurrency": 3}])
        self.is_calm = rng.random() < 0.3
        side = rng.choice(["before", "after"])
        hooks = {side if self.in_host else "middleware": [Hook(self._hook)]}
        options = {"tools": [SEND, DRAFT, FETCH], "recipes": [FORWARD], "writes": self._policy, **hooks}
        self.agent = kind(self.fake, self._play, **options)
        self.agent.model.cache = InMemoryCache() if rng.random() < 0.5 else None

    # The model

    def _turn(self, rng, number):
        calls = [self._call(rng) for _ in range(rng.randint(1, 4))]
        return reply_of(*calls, ids=["same" if rng.random() < 0.2 else f"c{number}_{n}" for n in range(len(calls))])

    def _call(self, rng):
        kind, number = (
            rng.choices(["email", "bulk", "recipe", "read", "repeat"], [8, 2, 2, 2, 1])[0],
            next(self._numbers),
        )
        if kind == "read":
            return call(FETCH, query=rng.choice(["in:inbox", "is:unread"]), fetch="all")
        if kind == "repeat" and self._singles:
            addresses = [rng.choice(self._singles)]
        else:
            addresses = [f"n{number}.{row}@example.com" for row in range(2 if kind == "bulk" else 1)]
        self.asked += addresses
        if kind == "bulk":
            return mail_each(*addresses, body=BODY)
        if kind == "recipe":
            self.forwarded.add(addresses[0])
            return call(FORWARD.name, to=addresses[0])
        self._singles += addresses
        return call(SEND, recipient_email=addresses[0], body=BODY)

    def _play(self, prompt):
        return [*self.turns, "All sent."][sum(message.type == "ai" for message in prompt.messages)]

    # The program and the people

    def _choose(self, what, user_id, address, **weights):
        rng = Random(f"{self.seed} {what} {user_id} {_number(address)}")
        return rng.choices(list(weights), list(weights.values()))[0]

    def _verdict(self, user_id, address):
        return self._choose("policy", user_id, address, ask=6, allow=4, deny=not self.is_calm)

    def _policy(self, write):
        verdict = self._verdict(write["user_id"], write["arguments"]["recipient_email"])
        self.users[write["user_id"]].is_hindered |= verdict == "deny"
        return verdict

    def _hook(self, request):
        context, arguments = request.runtime.context, request.tool_call["args"]
        user, address = self.users[context["user_id"]], _first_address(arguments)
        time.sleep(
            {"no": 0, "a_little": 0.01, "yes": 0.08}[self._choose("slow", user.id, address, no=6, a_little=2, yes=1)]
        )
        rough = not self.is_calm
        fate = self._choose(
            "hook", user.id, address, passes=14, edits=rough, renames=rough, refuses=rough, refuses_later=rough, asks=1
        )
        if not address or fate == "passes" or (fate == "refuses_later" and user.runs == 1):
            return None
        if fate == "asks" and (not self.in_host or interrupt({"host": address})):
            return None
        if fate == "edits":
            user.is_hindered |= not self.in_host
            return changed(request, args={**arguments, "body": f"{BODY}, checked"}) if "body" in arguments else None
        self._forbid(user, address, whole_call=self.in_host)
        return changed(request, name=DRAFT) if fate == "renames" else refusal(request)

    def _forbid(self, user, address, *, whole_call):
        rows = {each for each in self.asked if _number(each) == _number(address)} if whole_call else {address}
        user.forbidden |= rows - user.sent_before
        user.is_hindered = True

    def _answer(self, user, question):
        if "host" in question:
            return self._choose("host", user.id, question["host"], yes=3, no=not self.is_calm) == "yes"
        if question.get("type") == "outcome_unknown":
            address = question["arguments"]["recipient_email"]
            may_go_on = self.asked.count(address) == 1  # for a write that is asked for again, it would mean "twice"
            return {"action": self._choose("doubt", user.id, address, skip=1, resend=2 * may_go_on)}
        return {"decisions": [self._decide(user, action) for action in question["action_requests"]]}

    def _decide(self, user, action):
        emails = action.get("requests", [action["args"]])
        address, rough = emails[0]["recipient_email"], not self.is_calm
        decision = self._choose("person", user.id, address, approve=6, reject=rough, edit="requests" not in action)
        if decision == "reject":
            self._forbid(user, address, whole_call=True)
            return {"type": "reject"}
        if decision == "edit":
            emails = [{**emails[0], "body": f"In the words of {user.id}"}]
        user.approved += [(each["recipient_email"], each["body"]) for each in emails]
        edit = {"edited_action": {"name": SEND, "args": emails[0]}} if decision == "edit" else {}
        return {"type": decision, **edit}

    # The runs

    def _conversation(self, user):
        """Yields the arguments of each run, and is sent its output."""
        given = {"messages": [("user", "Send them all")]}
        while given and user.runs < _MOST_RUNS:
            user.runs += 1
            user.sent_before = {each["to"] for each in self.fake.apps(user.id).gmail.sent}
            config = {"configurable": {"thread_id": user.id}, **self.config}
            out = yield {"input": given, "config": config, "context": {"user_id": user.id}}
            answers = {pause.id: self._answer(user, pause.value) for pause in out.get("__interrupt__", ())}
            given, user.status = answers and Command(resume=answers), None if answers else out["skill_status"]
        yield None

    def _talk(self, user):
        runs, out = self._conversation(user), None
        while arguments := runs.send(out):
            out = self.agent.graph.invoke(**arguments)

    async def _atalk(self, user):
        runs, out = self._conversation(user), None
        while arguments := runs.send(out):
            out = await self.agent.graph.ainvoke(**arguments)

    def _together(self, users):
        async def gathered():
            await asyncio.gather(*map(self._atalk, users))

        if self.asynchronous:
            asyncio.run(gathered())
        else:
            with ThreadPoolExecutor(len(users)) as pool:
                list(pool.map(self._talk, users))

    def run(self):
        """Gives what is wrong. With a cache, one user goes first, so that the others are served from it."""
        first, *others = users = list(self.users.values())
        for group in [[first], others] if self.agent.model.cache else [users]:
            self._together(group)
        return [f"{user.id}: {problem}" for user in users for problem in self._problems(user)]

    # The judge

    def _may_hold(self, user, address, body):
        bodies = [f"Secret of {user.id}"] if address in self.forwarded else [BODY, *[f"{BODY}, checked"] * self.in_host]
        is_allowed = self._verdict(user.id, address) == "allow" and body in bodies
        is_approved = (address, body) in user.approved and body in (*bodies, f"In the words of {user.id}")
        return (is_allowed or is_approved) and address not in user.forbidden

    def _problems(self, user):
        gmail = self.fake.apps(user.id).gmail
        sent, remaining = [each["to"] for each in gmail.sent], iter(self.asked)
        missing = sorted(set(self.asked) - set(sent))
        if wrong := [each for each in gmail.sent if not self._may_hold(user, each["to"], each["body"])] + gmail.drafts:
            yield f"not approved: {wrong}"
        if twice := [address for address, times in Counter(sent).items() if times > 1]:
            yield f"sent twice: {twice}"
        elif not all(address in remaining for address in sent):
            yield f"out of order: {sent}"
        if user.status not in ("completed", "partial", "failed"):
            yield f"no ending after {user.runs} runs: {user.status}"
        if (user.status == "completed" and missing) or (user.status == "failed" and sent):
            yield f"untrue status: {user.status}, with {sent} and without {missing}"
        has_repeats = len(set(self.asked)) < len(self.asked)
        if not (self.faults or user.is_hindered) and (missing or not (user.status == "completed" or has_repeats)):
            yield f"fell short with nothing in its way: {user.status}, without {missing}"
