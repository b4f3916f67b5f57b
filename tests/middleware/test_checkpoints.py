"""A turn has checkpoints of its own only if it must pause, page or run in bulk."""

import pytest

from ..graph.harness import ALL_MAIL, FIND, SEARCH_SLACK, USER, HostDriver, post
from ..turns.hosts import SEND, A, B, invoke
from ..turns.samples import mail_each


def test_a_small_task_makes_few_checkpoints_and_no_subgraph(host, apps):
    agent = host([SEARCH_SLACK, FIND, post(), "Posted."], writes="allow")
    assert (invoke(agent, "Do it")["skill_status"], len(apps.slack.posted)) == ("completed", 1)
    namespaces = [each.config["configurable"]["checkpoint_ns"] for each in agent.graph.checkpointer.list(None)]
    assert set(namespaces) == {""}
    assert len(namespaces) <= 15


@pytest.mark.parametrize(
    ("work", "node"),
    [(ALL_MAIL, "paginate"), (mail_each(A, B), "call_tools"), (FIND, None)],
    ids=["paged", "bulk", "small"],
)
@pytest.mark.parametrize("fake", [600], indirect=True)
def test_only_long_work_shows_as_a_subgraph(fake, work, node):
    agent = HostDriver(fake, [work, "Done."], tools=[SEND, ALL_MAIL.name, FIND.name], writes="allow", user_id=USER)
    stream = agent.graph.stream({"messages": [("user", "Go")]}, {"configurable": {"thread_id": "t"}}, subgraphs=True)
    inner = {name for namespace, update in stream if namespace for name in update}
    assert node in inner if node else inner == set()
