"""Recipes and a driver for them."""

from langchain_composio_skills import Recipe
from langchain_composio_skills.templates import create_replay

ISSUES, FIND, POST = "GITHUB_LIST_REPOSITORY_ISSUES", "SLACK_FIND_CHANNELS", "SLACK_SEND_MESSAGE"

BUG_COUNT = """\
version: 1
name: post_bug_count
description: Post the number of open bugs of a repository in a Slack channel
inputs:                                   # a JSON Schema each
  repo: {type: string}
  channel: {type: string, default: eng}
steps:
  - id: bugs
    tool: GITHUB_LIST_REPOSITORY_ISSUES
    arguments: {owner: acme, labels: bug} # constants
    sql: select :repo as repo             # one call per row
    fetch: all
  - id: found
    tool: SLACK_FIND_CHANNELS
    sql: select :channel as query
  - tool: SLACK_SEND_MESSAGE
    sql: select id as channel, (select count(*) from bugs) || ' open bugs' as markdown_text from found where name = :channel
    rows: 1
answer: select 'Posted in #' || :channel
"""  # noqa: E501
API = {"inputs": {"repo": "api"}}


def recipe(*steps, **keys):
    return Recipe.model_validate({"name": "job", "steps": list(steps), **keys})


def say(text, channel="eng", **keys):
    return {"tool": POST, "arguments": {"channel": channel, "markdown_text": text}, **keys}


def replaying(given, *, with_model=False):
    """A `factory` for the harness's Driver."""
    return lambda model, **options: create_replay(given, model if with_model else None, **options)


def posts(apps):
    return [(post["channel"], post["text"]) for post in apps.slack.posted]
