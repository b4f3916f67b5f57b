"""`python -m benchmarks.rows`: jobs over many rows and with files, through each driver, as a Markdown table.

The models are scripted and the apps are fakes, each with a stated latency. So this measures the protocol, and says
nothing of how well a model judges.
"""

import json
import multiprocessing
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command

from benchmarks import meter
from benchmarks import row_jobs as jobs
from benchmarks.page import machine, page_option, publish, table
from benchmarks.row_jobs import USER, Json
from langchain_composio_skills import Limits, create_skill_agent
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.testing import FakeComposio, ScriptedModel

JUDGE_SECONDS, SEND_SECONDS = 1.0, 0.3
REQUEST = {"messages": [("user", "Do the job.")]}
CONFIG = {"configurable": {"thread_id": "t1"}}


def _hosted(model: Any, *, checkpointer: Any, store: Any, **options: Any) -> Any:
    return create_agent(model, middleware=[SkillMiddleware(**options)], checkpointer=checkpointer, store=store)


DRIVERS: dict[str, Callable[..., Any]] = {"Graph": create_skill_agent, "Middleware": _hosted}


def build(driver: str, composio: Any, script: Any, **options: Any) -> Any:
    options = {"checkpointer": InMemorySaver(), "store": InMemoryStore(), **options}
    return DRIVERS[driver](ScriptedModel(script), composio=composio, user_id=USER, **options)


def run(agent: Any, given: Any = REQUEST, **config: Any) -> Json:
    """The output, with `approvals` and `seconds`. The person approves every write, and never risks a second send."""
    began, approvals = time.perf_counter(), 0
    while pauses := (output := agent.invoke(given, CONFIG | config)).get("__interrupt__"):
        is_approval = "action_requests" in pauses[0].value
        approvals += is_approval
        given = Command(
            resume={pauses[0].id: {"decisions": [{"type": "approve"}]} if is_approval else {"action": "skip"}}
        )
    return {**output, "approvals": approvals, "seconds": time.perf_counter() - began}


def triage(driver: str, count: meter.Count) -> Iterator[tuple[str, str]]:
    def label(emails: int, latency: float = 0, **limits: int) -> tuple[Json, meter.Meter, list[Json]]:
        fake, watcher = FakeComposio(emails=emails), meter.Meter()
        judge = ScriptedModel(jobs.judge_urgency, latency=latency)
        agent = build(
            driver, fake.client(), partial(jobs.play, jobs.TRIAGE), judge_model=judge, limits=Limits(**limits)
        )
        output = run(agent, callbacks=[watcher])
        _require(
            all(("IMPORTANT" in m["labelIds"]) == jobs.is_urgent(m) for m in fake.apps(USER).gmail.messages), output
        )
        return output, watcher, [row for prompt in judge.prompts for row in jobs.shown_rows(prompt)]

    def largest_main_prompt(watcher: meter.Meter) -> int:
        return max(sum(map(count, blocks)) for blocks in watcher.blocks() if '"name":"answer"' not in blocks[0])

    output, watcher, rows = label(800, JUDGE_SECONDS)
    own = sum(count(json.dumps({k: v for k, v in row.items() if k != "row"}, separators=(",", ":"))) for row in rows)
    spent, one_by_one = watcher.tokens(count).input, label(800, JUDGE_SECONDS, judges_at_once=1)[0]
    yield "Triage of 800: rows judged, of which distinct", f"{len(rows)}, {len({row['messageId'] for row in rows})}"
    yield "Input tokens in all, over the rows' own", f"{spent:,} / {own:,} = {spent / own:.2f}x"
    sizes = largest_main_prompt(watcher), largest_main_prompt(label(8_000)[1])
    yield "Largest main prompt at 800 and at 8,000, tokens", "{:,} and {:,}".format(*sizes)
    yield f"One judging call at a time, over the default ({JUDGE_SECONDS:g} s a call)", _ratio(one_by_one, output)


def pull_requests(driver: str) -> Iterator[tuple[str, str]]:
    for repositories in (3, 30):
        fake = FakeComposio()
        expected = jobs.add_repositories(fake, repositories)
        output = run(build(driver, fake.client(), partial(jobs.play, jobs.PULL_REQUESTS)))
        _require(fake.apps(USER).sheets.rows["sheet-bugs"] == expected, output)
        usage = output["skill_usage"]
        name = f"{repositories} repositories, {len(expected)} pull requests: model calls, requests"
        yield name, f"{usage['model_calls']}, {usage['requests']}"


def mail_merge(driver: str) -> Iterator[tuple[str, str]]:
    def send(any_order: bool) -> Json:
        fake = FakeComposio(emails=200, latency=SEND_SECONDS)
        addresses = jobs.address_senders(fake)
        output = run(build(driver, fake.client(), partial(jobs.mail_merge, any_order=any_order)))
        _require(sorted(email["to"] for email in fake.apps(USER).gmail.sent) == sorted(addresses), output)
        return output

    in_order, overlapping = send(False), send(True)
    yield "200 emails: approvals", str(overlapping["approvals"])
    yield f"In order, over `any_order` ({SEND_SECONDS:g} s a request)", _ratio(in_order, overlapping)
    output, received = killed_half_way(driver)
    doubts = sum(entry["outcome"] == "unknown" for entry in output["skill_calls"])
    twice = sum(times > 1 for times in received.values())
    yield "Killed half-way: received, twice, reported as in doubt", f"{len(received)}, {twice}, {doubts}"


def killed_half_way(driver: str, emails: int = 200) -> tuple[Json, Counter[str]]:
    """A process gets SIGKILL with writes in flight, and this one takes over. Gives the emails that each address got."""
    fake = FakeComposio(emails=emails, latency=0.02)
    jobs.address_senders(fake)
    sent = fake.apps(USER).gmail.sent
    with fake.serve() as url, TemporaryDirectory() as folder:
        worker = multiprocessing.get_context("spawn").Process(target=_start_sending, args=(driver, url, folder))
        worker.start()
        while len(sent) < emails // 2 and worker.is_alive():
            time.sleep(0.001)
        worker.kill()
        worker.join()
        if not emails // 2 <= len(sent) < emails:
            raise RuntimeError(f"The worker ended after {len(sent)} of {emails} emails.")
        with _durable_agent(driver, url, folder) as agent:
            return run(agent, None), Counter(email["to"] for email in sent)


def _start_sending(driver: str, url: str, folder: str) -> None:
    with _durable_agent(driver, url, folder) as agent:
        run(agent)


@contextmanager
def _durable_agent(driver: str, url: str, folder: str) -> Iterator[Any]:
    with SqliteSaver.from_conn_string(f"{folder}/a") as saver, SqliteStore.from_conn_string(f"{folder}/b") as store:
        store.setup()
        yield build(driver, FakeComposio().client(base_url=url), jobs.mail_merge, checkpointer=saver, store=store)


def files(driver: str) -> Iterator[tuple[str, str]]:
    fake = FakeComposio()
    with fake.serve() as url, TemporaryDirectory() as folder:
        expected = jobs.add_files(fake, Path(folder))
        output = run(build(driver, fake.client(base_url=url), partial(jobs.play, jobs.FILES), files=folder))
    _require(True, output)
    same = sum(jobs.arrived(fake).get(name) == content for name, content in expected.items())
    yield "A PDF, an attachment and a CSV: arrived byte for byte", f"{same} of {len(expected)}"


def _require(apps_are_right: bool, output: Json) -> None:
    if not apps_are_right or output["skill_status"] != "completed":
        raise RuntimeError(f"The job went wrong ({output['skill_status']}): {output['skill_reason']}")


def _ratio(slow: Json, fast: Json) -> str:
    return f"{slow['seconds']:.1f} s / {fast['seconds']:.1f} s = {slow['seconds'] / fast['seconds']:.1f}x"


@click.command()
@page_option
def main(page: Path) -> None:
    count = meter.load_tokenizer()
    tasks = (partial(triage, count=count), pull_requests, mail_merge, files)
    columns = [dict(figure for task in tasks for figure in task(driver)) for driver in DRIVERS]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    publish(page, {"rows": f"{table(['Measure', *DRIVERS], rows)}\n\n{machine()}"})


if __name__ == "__main__":
    main()
