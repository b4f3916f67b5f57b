# yaml-language-server: $schema=../../docs/recipe.schema.json
version: 1
name: post_bug_count
description: Post the number of open bugs of a repository in a Slack channel
inputs:
  owner: {type: string, default: acme}
  repo: {type: string}
  channel: {type: string, default: eng}
steps:
  - id: bugs
    tool: GITHUB_LIST_REPOSITORY_ISSUES
    arguments: {labels: bug}
    sql: select :owner as owner, :repo as repo
    fetch: all
    columns: {pull_request: object?} # GitHub lists pull requests among issues, and only they have this
  - tool: SLACK_SEND_MESSAGE # it takes a channel's name as well as its id
    sql: |
      select :channel as channel, count(*) || ' open bugs' as markdown_text from bugs where pull_request is null
answer: |
  select 'Posted in #' || :channel
