"""The apps change at random, and each replay is right or stops before a wrong write."""

import random
from collections import Counter

import pytest

from langchain_composio_skills import Limits
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import FakeComposio

from .samples import API, FIND, ISSUES, posts, recipe

EMAIL = "GMAIL_SEND_EMAIL"
TELL_THE_AUTHOR = {
    "tool": EMAIL,
    "sql": """select (user->>'$.login') || '@example.com' as recipient_email, title as subject
              from bugs order by number desc limit 2""",
}


def open_bugs(apps):
    return [i for i in apps.github.issues if i["state"] == "open" and i["labels"][0]["name"] == "bug"]


def renamed(fake, apps, chance):
    chance.choice(apps.slack.channels[:3])["name"] = "eng-old"


def doubled(fake, apps, chance):
    apps.slack.channels.append({**chance.choice(apps.slack.channels[:3]), "id": "C77777777"})


def missing(fake, apps, chance):
    del apps.slack.channels[chance.randrange(3)]
    apps.github.issues[:] = [issue for issue in apps.github.issues if chance.random() < 0.7]


def dropped_field(fake, apps, chance):
    field, share = chance.choice(["title", "user", "number", "body"]), chance.choice([0.5, 1])
    for issue in apps.github.issues if field != "number" or share == 1 else ():
        if chance.random() < share:
            issue.pop(field, None)


def dropped_id(fake, apps, chance):
    found = [{"name": channel["name"]} for channel in apps.slack.channels]
    fake.fail(FIND, "reply", data={"ok": True, "channels": found})


def cut_list(fake, apps, chance):
    fake.fail(ISSUES, "refuse", after=chance.randrange(3), times=None)


CHANGES = [renamed, doubled, missing, dropped_field, dropped_id, cut_list]


def trial(seed, bug_count):
    chance = random.Random(seed)
    fake = FakeComposio(issues=chance.randrange(30, 700))
    apps = fake.apps("u1")
    for channel in apps.slack.channels:
        channel["id"] = f"C{chance.randrange(10**8):08}"
    original = {id(issue): dict(issue) for issue in apps.github.issues}
    for change in chance.sample(CHANGES, chance.randrange(3)):
        change(fake, apps, chance)
    chance.shuffle(apps.slack.channels)
    given = recipe(*bug_count.as_json()["steps"], TELL_THE_AUTHOR, inputs=bug_count.inputs)
    limits = Limits(items=chance.choice([100, 1_000, 1_000]))
    out = create_replay(given, composio=fake.client(max_retries=0), user_id="u1", writes="allow", limits=limits).invoke(
        API
    )

    bugs, named = open_bugs(apps), [channel for channel in apps.slack.channels if channel["name"] == "eng"]
    right_posts = [("eng", f"{len(bugs)} open bugs")] if len(named) == 1 else []
    right_emails = [("acme-dev@example.com", original[id(bug)]["title"]) for bug in bugs[:-3:-1]]
    emails = [(sent["to"], sent.get("subject")) for sent in apps.gmail.sent]
    if out["skill_status"] == "completed":
        assert (posts(apps), emails) == (right_posts or ["a channel"], right_emails), seed
    else:
        assert (posts(apps), emails) in [([], []), (right_posts, [])], seed
        assert "The recipe job stopped. Step" in out["skill_reason"], seed
    return out["skill_status"]


@pytest.mark.parametrize(
    "seeds", [range(16), pytest.param(range(16, 200), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_a_replay_is_right_or_stops_before_a_wrong_write(bug_count, seeds):
    statuses = Counter(trial(seed, bug_count) for seed in seeds)
    assert 0 < statuses["completed"] < len(seeds)
