"""What only real processes show: a terminal, signals, and state that outlives them."""

import json
import shlex
import subprocess
import sys
import time

import pexpect
import pytest

from langchain_composio_skills import Limits
from tests.graph.harness import FIND, SEARCH_SLACK, post

PROGRAM = [sys.executable, "-m", "langchain_composio_skills.cli"]


@pytest.mark.slow
def test_ctrl_c_at_a_prompt_pauses_and_the_printed_command_resumes(fake, provider, tmp_path):
    provider.turns = [SEARCH_SLACK, FIND, post(), "Posted."]
    first = pexpect.spawn(shlex.join([*PROGRAM, "run", "Post it", "--json"]), encoding="utf-8", timeout=100)
    first.expect_exact("[r]eject")
    first.sendintr()
    first.expect(r"composio-skills (run [^\x1b\r]*)[\x1b\r]")
    resume = first.match[1]
    first.expect(pexpect.EOF)
    assert (first.wait(), fake.apps("u1").slack.posted) == (6, [])

    second = pexpect.spawn("sh", ["-c", f"{shlex.join(PROGRAM)} {resume} >out.json"], timeout=100)
    second.expect_exact("[r]eject")
    second.sendline("a")
    second.expect(pexpect.EOF)
    assert (second.wait(), len(fake.apps("u1").slack.posted)) == (0, 1)
    assert json.loads(tmp_path.joinpath("out.json").read_text())["answer"] == "Posted."


def test_a_killed_run_goes_on_without_repeating_its_write(cli, fake, provider, monkeypatch):
    def kill():
        process.kill()
        return "Nobody reads this."

    provider.turns = [SEARCH_SLACK, FIND, post(), kill, post(), "Posted."]
    words = ["run", "Post it", "--thread", "t", "--writes", "allow"]
    process = subprocess.Popen([*PROGRAM, *words], stdin=subprocess.DEVNULL)
    assert process.wait() == -9
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + Limits().lease_seconds)  # the dead run's lease has run out
    result = cli(*words)
    assert (result.exit_code, len(fake.apps("u1").slack.posted)) == (0, 1)
    assert "already done, not sent again" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("closed", "words"), [(["stdout"], []), (["stdout", "stderr"], ["--json"])])
def test_a_run_whose_output_is_closed_exits_with_its_tasks_code(fake, provider, closed, words):
    provider.turns = [SEARCH_SLACK, FIND, post(), "Posted."]
    command = [*PROGRAM, "run", "Post it", "--writes", "allow", *words]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **dict.fromkeys(closed, subprocess.PIPE))
    for name in closed:
        getattr(process, name).close()
    assert (process.wait(), len(fake.apps("u1").slack.posted)) == (0, 1)
