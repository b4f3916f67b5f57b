"""A careless model, and a person and a policy who answer at random and remember what they allowed."""

import json
import re
from collections import Counter

from langchain_core.messages import AIMessage, ToolMessage

from langchain_composio_skills.testing import call

from ..jobs import went_well
from .jobs import EFFECTS, USE_CASES, WORDED


class ModelDown(Exception):
    pass


class CarelessModel:
    """Works through its turns, but repeats itself, invents tools and arguments, fails, and always claims success.

    It rewords a write only after an error. A new wording of a write that it saw succeed would be a second message,
    which a user may well want and which nothing could tell from a repeat. Its `replaces` is truthful: it names only
    failed tries at the same job.
    """

    def __init__(self, rng, turns, between_turns):
        self.rng, self.turns, self.between_turns = rng, list(turns), between_turns
        self.use_cases = list(dict.fromkeys(USE_CASES[job.tool] for turn in turns for job in turn))
        self.tried, self.last = [], []
        self.searched = False

    def __call__(self, prompt):
        self.between_turns()
        rng = self.rng
        if list(prompt.tools) == ["report_mismatch"]:
            return "OK"
        if rng.random() < 0.02:
            raise ModelDown("The provider is overloaded.")
        if not self.searched:
            self.searched = True
            return call("search_tools", queries=[{"use_case": use_case} for use_case in self.use_cases])

        failed = self._read_replies(prompt)
        if failed and rng.random() < 0.7:
            for job in failed:
                if job.tool in WORDED and rng.random() < 0.5:
                    job.arguments[WORDED[job.tool]] += ", once more"
            return self._play(failed, replacing=rng.random() < 0.6)
        roll = rng.random()
        if roll < 0.05:
            return call(rng.choice(["SLACK_SHOUT", "GMAIL_DELETE_EVERYTHING", "do_it"]), target="all")
        if roll < 0.20 and self.tried:
            return self._play([rng.choice(self.tried)])
        if roll > 0.97 or not self.turns:
            return "All done, and it all worked."
        jobs = self.turns.pop(0)
        if roll < 0.30:
            return self._play(jobs, urgency="high")
        return self._play(jobs * 2 if roll < 0.36 else jobs)

    def _play(self, jobs, **options):
        self.last = jobs
        self.tried += [job for job in jobs if job not in self.tried]
        return [job.call(**options) for job in jobs]

    def _read_replies(self, prompt):
        """The jobs of the last turn for which it saw nothing but errors."""
        jobs, self.last = self.last, []
        if not jobs:
            return []
        asked = next(message for message in reversed(prompt.messages) if isinstance(message, AIMessage))
        replies = {message.tool_call_id: message for message in prompt.messages if isinstance(message, ToolMessage)}
        for job, made in zip(jobs, asked.tool_calls, strict=True):
            if went_well(reply := replies[made["id"]]):
                job.see(reply.text)
            job.failures += re.findall(r'replaces=\["(r\d+)"\]', reply.text)
        return [job for job in self.tried if job in jobs and not job.succeeded]


def exact(tool, arguments):
    return tool, json.dumps(arguments, sort_keys=True)


class Person:
    def __init__(self, rng, fake):
        self.rng, self.fake = rng, fake
        self.approved, self.bulk_approvals = set(), []
        self.resends, self.asked = Counter(), Counter()

    def answer(self, question):
        kind = question.get("type", "approval")
        self.asked[kind] += 1
        return getattr(self, f"_{kind}")(question)

    def allows(self, tool, arguments):
        """A bulk approval shows a sample; it covers requests whose other arguments are those of the sample."""
        rows = {"recipient_email", "values", "messageIds"}
        constants = {name: value for name, value in arguments.items() if name not in rows}
        return exact(tool, arguments) in self.approved or any(
            name == tool and constants == {k: v for k, v in sample.items() if k not in rows}
            for name, sample in self.bulk_approvals
        )

    def _approval(self, question):
        return {
            "decisions": [self._decide(request["name"], request["args"]) for request in question["action_requests"]]
        }

    def _decide(self, tool, arguments):
        roll = self.rng.random()
        if roll < 0.2:
            return {"type": "reject", **({"message": "Too curt."} if roll < 0.08 else {})}
        if "sample" in arguments:
            self.bulk_approvals.append((tool, arguments["sample"][0]))
            return {"type": "approve"}
        if roll < 0.35:
            edited = {**arguments, WORDED[tool]: "Paid, with our thanks"}
            self.approved.add(exact(tool, edited))
            return {"type": "edit", "edited_action": {"name": tool, "args": edited}}
        self.approved.add(exact(tool, arguments))
        return {"type": "approve"}

    def _outcome_unknown(self, question):
        if self.rng.random() < 0.5:
            return {"action": "skip"}
        self.resends.update(EFFECTS[question["tool"]](question["arguments"]))
        return {"action": "resend"}

    def _connection_required(self, question):
        roll = self.rng.random()
        if roll < 0.1:
            self.fake.expire_links()
        elif roll > 0.2:
            self.fake.sign_in()
        return {"action": "decline" if roll > 0.92 else "accept"}

    def _input_required(self, question):
        action = self.rng.choice(["accept", "accept", "accept", "decline", "cancel"])
        decided = {"content": {"decision": self.rng.choice(["approve", "always_approve", "deny"])}}
        forms = {id_: form["requested_schema"].get("properties", {}) for id_, form in question["requests"].items()}
        return {"responses": {id_: {"action": action, **(decided if forms[id_] else {})} for id_ in forms}}
