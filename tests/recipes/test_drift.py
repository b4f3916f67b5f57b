"""The apps change at random, and each replay is right or stops before a wrong write."""

import json
import random
from collections import Counter
from copy import deepcopy

import pytest

from langchain_composio_skills import Limits
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import FakeComposio

from .samples import API, FIND, ISSUES, posts, recipe

EMAIL = "GMAIL_SEND_EMAIL"
TELL_THE_AUTHOR = {
    "tool": EMAIL,
    "sql": """select (author->>'login') || '@example.com' as recipient_email, title as subject
              from (select *, user->'$' as author from bugs) where comments < 3 and date(created_at) > '2024-12-31'
              and not exists (select 1 from json_each(labels) where value->>'name' = 'private')
              order by number desc limit 2""",
}


def open_bugs(issues):
    return [issue for issue in issues if issue["state"] == "open" and issue["labels"][0]["name"] == "bug"]


def renamed(fake, apps, chance):
    chance.choice(apps.slack.channels[:3])["name"] = "eng-old"


def doubled(fake, apps, chance):
    apps.slack.channels.append({**chance.choice(apps.slack.channels[:3]), "id": "C77777777"})


def missing(fake, apps, chance):
    del apps.slack.channels[chance.randrange(3)]
    apps.github.issues[:] = [issue for issue in apps.github.issues if chance.random() < 0.7]


def emptied(fake, apps, chance):
    chance.choice([apps.github.issues, apps.slack.channels]).clear()


def dropped_field(issues, chance):
    field, share = chance.choice(["title", "user", "number", "body"]), chance.choice([0.5, 1])
    for issue in issues if field != "number" or share == 1 else ():
        if chance.random() < share:
            issue.pop(field, None)


def renamed_field(issues, chance):
    name = chance.choice(["name", "login", "labels", "comments", "color"])
    issues[:] = json.loads(json.dumps(issues).replace(f'"{name}":', '"other":'))


OTHER_TYPES = [
    ("number", str),
    ("comments", str),
    ("comments", lambda count: {"total": count}),
    ("comments", lambda count: count if count < 3 else "N/A"),
    ("created_at", lambda text: text.replace("Z", ".000+0000")),
    ("created_at", lambda text: 1735689600),
    ("labels", lambda labels: [label["name"] for label in labels]),
    ("labels", lambda labels: {"nodes": labels}),
    ("user", lambda user: [user]),
]


def changed_type(issues, chance):
    field, change = chance.choice(OTHER_TYPES)
    for issue in issues:
        issue[field] = change(issue[field])


def dropped_id(fake, apps, chance):
    found = [{"name": channel["name"]} for channel in apps.slack.channels]
    fake.fail(FIND, "reply", data={"ok": True, "channels": found})


def cut_list(fake, apps, chance):
    fake.fail(ISSUES, "refuse", after=chance.randrange(3), times=None)


CHANGES = [renamed, doubled, missing, emptied, dropped_id, cut_list]
CHANGES_OF_SHAPE = [dropped_field, renamed_field, changed_type, lambda issues, chance: None]


def trial(seed, bug_count):
    chance = random.Random(seed)
    fake = FakeComposio(issues=chance.randrange(30, 700))
    apps = fake.apps("u1")
    for channel in apps.slack.channels:
        channel["id"] = f"C{chance.randrange(10**8):08}"
    for issue in chance.sample(apps.github.issues, len(apps.github.issues) // 2):
        issue["labels"].append({"name": "private"})
    for change in sorted(chance.sample(CHANGES, chance.choice([0, 0, 1, 2])), key=CHANGES.index):
        change(fake, apps, chance)
    bugs = open_bugs(apps.github.issues)[::-1]
    served = deepcopy(bugs)
    chance.choice(CHANGES_OF_SHAPE)(served, chance)
    fake.add_tool(ISSUES, lambda given: {"issues": served[100 * given.get("page", 1) - 100 :][:100]})
    chance.shuffle(apps.slack.channels)
    given = recipe(*bug_count.as_json()["steps"], TELL_THE_AUTHOR, inputs=bug_count.inputs)
    limits = Limits(items=chance.choice([100, 1_000, 1_000]))
    out = create_replay(given, composio=fake.client(max_retries=0), user_id="u1", writes="allow", limits=limits).invoke(
        API
    )

    named = [channel for channel in apps.slack.channels if channel["name"] == "eng"]
    right_posts = [("eng", f"{len(bugs)} open bugs")] if len(named) == 1 else []
    right_emails = [
        ("acme-dev@example.com", bug["title"]) for bug in bugs if bug["comments"] < 3 and not bug["labels"][1:]
    ][:2]
    emails = [(sent["to"], sent.get("subject")) for sent in apps.gmail.sent]
    if out["skill_status"] == "completed":
        assert (posts(apps), emails) == (right_posts or ["a channel"], right_emails), seed
    else:
        assert (posts(apps), emails) in [([], []), (right_posts, [])], seed
        assert "The recipe job stopped. Step" in out["skill_reason"], seed
    return out["skill_status"]


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "seeds", [range(16), pytest.param(range(16, 300), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_a_replay_is_right_or_stops_before_a_wrong_write(bug_count, seeds):
    statuses = Counter(trial(seed, bug_count) for seed in seeds)
    assert 0 < statuses["completed"] < len(seeds)
