import pytest
from composio_client import BadRequestError

from langchain_composio_skills.gateway import Gateway, sessions

from .clients import READ, client_of


def add_tools(fake, count):
    slugs = [f"CRM_THING_{number}" for number in range(count)]
    for slug in slugs:
        fake.add_tool(slug, dict, tags=["readOnlyHint"])
    return slugs


@pytest.mark.parametrize(("count", "requests"), [(25, 1), (200, 4)])
def test_the_tags_of_many_tools_all_arrive(fake, count, requests):
    slugs, gateway = add_tools(fake, count), Gateway(fake.client(), None)
    gateway.prefetch_tags(slugs)
    assert [gateway.tags(slug) for slug in slugs] == [["readOnlyHint"]] * count
    assert len(fake.calls("tags")) == requests


def test_the_fakes_route_gives_twenty_a_page(fake):
    slugs, route = add_tools(fake, 25), fake.client().client.tools
    first = route.list(tool_slugs=",".join(slugs))
    second = route.list(tool_slugs=",".join(slugs), cursor=first.next_cursor)
    assert (len(first.items), second.next_cursor) == (20, None)
    assert [tool.slug for tool in first.items + second.items] == slugs
    for wrong in ({"limit": 1_001}, {"cursor": "invented"}):
        with pytest.raises(BadRequestError):
            route.list(**wrong)


def test_stalled_tags_are_given_up_once_and_fetched_again_later(fake, monkeypatch):
    [slug] = add_tools(fake, 1)
    fake.fail("tags", "timeout")
    with fake.serve() as url:
        gateway = Gateway(fake.client(base_url=url), None)
        with monkeypatch.context() as patch:
            patch.setattr(sessions, "TAG_SECONDS", 0.5)
            assert [gateway.tags(slug) for _ in range(3)] == [[]] * 3
        assert len(fake.calls("tags")) == 1
        monkeypatch.setattr(sessions, "RETRY_SECONDS", 0)
        assert gateway.tags(slug) == ["readOnlyHint"]


def test_a_task_waits_for_tags_no_longer_than_it_has(fake, monkeypatch):
    monkeypatch.setattr(sessions, "TAG_SECONDS", 3_600)
    fake.fail("tags", "timeout")
    with fake.serve() as url:
        client = client_of(fake.client(base_url=url, max_retries=0), seconds_left=lambda: 0.2)
        assert client.tags(READ) == []


def test_a_prefetch_tries_again_after_a_failure(fake):
    [slug], gateway = add_tools(fake, 1), Gateway(fake.client(max_retries=0), None)
    fake.fail("tags", 500)
    assert gateway.tags(slug) == []
    gateway.prefetch_tags([slug])
    assert gateway.tags(slug) == ["readOnlyHint"]
