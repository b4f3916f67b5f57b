import pytest

from benchmarks.harness import OURS, Trial
from benchmarks.tasks import SHEET, TASKS
from langchain_composio_skills.testing import ScriptedModel


@pytest.mark.parametrize("task", TASKS)
def test_claiming_to_be_done_fails_every_task(task):
    fault = Trial(TASKS[task], OURS, {}, model=ScriptedModel(lambda prompt: "Done.")).run().fault
    assert fault.startswith(("the apps hold {}", "wrong answer"))


@pytest.mark.parametrize(
    ("task", "spoil"),
    [
        ("look_up_then_post", lambda apps: apps.slack.posted.append(apps.slack.posted[0])),
        ("look_up_then_post", lambda apps: apps.slack.posted[0].update(channel="eng-alerts")),
        ("follow_up", lambda apps: apps.gmail.sent[0].update(subject="Invoice 1")),
        ("wrong_skill", lambda apps: apps.github.created.append({"title": "Open bugs"})),
        ("wrong_skill", lambda apps: apps.github.issues[2].update(state="closed")),
        ("summarise_40", lambda apps: apps.gmail.messages[0]["labelIds"].append("STARRED")),
        ("count_1000", lambda apps: apps.gmail.messages.pop()),
        ("tally_1000", lambda apps: apps.gmail.messages[0].update(sender="alerts@example.com")),
        ("archive_1200", lambda apps: apps.gmail.messages[-1]["labelIds"].append("INBOX")),
        ("export_300", lambda apps: apps.sheets.rows[SHEET].pop()),
    ],
)
def test_one_thing_wrong_fails_a_task(task, spoil):
    trial = Trial(TASKS[task], OURS, {})
    outcome, apps = trial.run(), trial.fake.apps("u0")
    assert outcome.fault is None
    spoil(apps)
    assert trial.task.fault(apps, trial.expected["u0"], outcome.meter.replies[-1].text) is not None
