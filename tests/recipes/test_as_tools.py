import pytest
from langchain.agents import create_agent

from langchain_composio_skills import SetupError, create_skill_agent
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import APPROVE, post
from .samples import POST, posts, recipe, say

COUNT = call("post_bug_count", repo="api")


def hosted(model, *, checkpointer, store, **options):
    return create_agent(model, middleware=[SkillMiddleware(**options)], checkpointer=checkpointer, store=store)


@pytest.fixture(params=[create_skill_agent, hosted], ids=["graph", "middleware"])
def agent(request, drive, file):
    return lambda turns, **options: drive(turns, factory=request.param, recipes=[file], **options)


@pytest.mark.by_default("sync", "async")
def test_a_known_task_needs_no_search_and_is_still_approved(agent, fake, apps):
    driver = agent([COUNT, "Done."])
    assert driver.ask()["question"]["action_requests"][0]["name"] == POST
    out = driver.resume(APPROVE)
    assert (out["skill_status"], len(out["skill_calls"]), posts(apps)) == ("completed", 3, [("eng", "20 open bugs")])
    assert driver.model.prompts[0].tools["post_bug_count"]["parameters"]["required"] == ["repo"]
    assert ("Posted in #eng" in driver.told, fake.calls("COMPOSIO_SEARCH_TOOLS")) == (True, [])


def test_calling_it_twice_repeats_no_write(agent, apps):
    driver = agent([COUNT, COUNT, "Done."], writes="allow")
    driver.ask()
    assert (len(posts(apps)), "not sent again" in driver.told) == (1, True)


@pytest.mark.parametrize("goes_on", [False, True])
def test_after_drift_the_task_is_complete_only_if_the_model_finishes_it(agent, apps, goes_on):
    apps.slack.channels[1]["name"] = "engineering"
    driver = agent([COUNT, *[post("20 open bugs", "engineering")] * goes_on, "Done."], writes="allow")
    assert driver.ask()["skill_status"] == ("completed" if goes_on else "partial")
    assert "expects 1 row and found 0" in driver.model.prompts[1].messages[-1].text


@pytest.mark.parametrize("tries_again", [False, True])
def test_wrong_inputs_go_back_to_the_model(agent, tries_again):
    driver = agent([call("post_bug_count"), *[COUNT] * tries_again, "Done."], writes="allow")
    assert driver.ask()["skill_status"] == ("completed" if tries_again else "failed")
    assert "repo is required" in driver.model.prompts[1].messages[-1].text


def test_a_preview_sends_nothing(agent, apps):
    out = agent([COUNT, "That is what I would post."], writes="preview").ask()
    assert (out["skill_status"], out["skill_calls"][-1]["outcome"], posts(apps)) == ("needs_approval", "previewed", [])


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(SetupError, match="already a tool named for_each"):
        create_skill_agent(ScriptedModel([]), recipes=[recipe(say("x"), name="for_each")])
