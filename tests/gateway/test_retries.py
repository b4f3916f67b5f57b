import pytest

from langchain_composio_skills.testing import AppError

from .clients import EMAIL, SEND, client_of, meta_of


class Clock:
    """Time that passes only by sleeping."""

    def __init__(self, fake, seconds=1_800, **options):
        self.now, self.events = 0.0, []
        self.client = client_of(
            fake.client(),
            seconds_left=lambda: seconds - self.now,
            sleep=self.sleep,
            on_wait=lambda *event: self.events.append(event),
            **options,
        )

    def sleep(self, seconds):
        self.now += seconds


def quota(fake, clock, until, message="Slow down", status=429):
    def handler(arguments):
        if clock.now < until:
            raise AppError(message, status=status)
        return {"id": 1}

    fake.add_tool(SEND, handler)


@pytest.mark.parametrize("attempts", [2, 4, 9])
@pytest.mark.parametrize("refusal", [("Slow down", 429), ("User-rate limit exceeded", 403)])
def test_a_quota_by_the_minute_is_waited_out(fake, attempts, refusal):
    clock = Clock(fake, attempts=attempts)
    quota(fake, clock, 60, *refusal)
    assert clock.client.execute(SEND, EMAIL, write=True).kind == "ok"
    assert [tool for tool, _ in clock.events] == [SEND] * (attempts - 1)
    assert sum(seconds for _, seconds in clock.events) == clock.now == pytest.approx(65)


def test_a_quota_by_the_second_costs_one_short_wait(fake):
    clock = Clock(fake)
    quota(fake, clock, 1)
    assert clock.client.execute(SEND, EMAIL, write=True).kind == "ok"
    assert clock.events == [(SEND, pytest.approx(2.6))]


@pytest.mark.parametrize(("until", "kind"), [(25, "ok"), (60, "failed")])
def test_the_waits_fit_the_tasks_time(fake, until, kind):
    clock = Clock(fake, seconds=40)
    quota(fake, clock, until)
    assert clock.client.execute(SEND, EMAIL, write=True).kind == kind
    assert clock.now < 40


def test_a_stated_wait_is_kept_to_and_an_outage_is_no_quota(fake):
    clock = Clock(fake)
    fake.fail("GMAIL_FETCH_EMAILS", 429, retry_after=7, message="Busy")
    fake.fail("GMAIL_FETCH_EMAILS", 503)
    assert clock.client.execute("GMAIL_FETCH_EMAILS", {}).kind == "ok"
    assert clock.events == [("GMAIL_FETCH_EMAILS", 7)]


def test_a_rate_limit_inside_a_search_is_waited_out(fake):
    clock = Clock(fake)
    fake.fail("COMPOSIO_SEARCH_TOOLS", "query_error", times=3, message="Rate limit reached")
    assert meta_of(clock.client).search([{"use_case": "send an email"}], "auto", None).results[0].error is None
    assert clock.now == pytest.approx(65)
