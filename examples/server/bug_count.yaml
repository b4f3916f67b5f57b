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
  - id: found
    tool: SLACK_FIND_CHANNELS
    sql: select :channel as query
  - tool: SLACK_SEND_MESSAGE
    sql: |
      select id as channel, (select count(*) from bugs) || ' open bugs' as markdown_text
      from found where name = :channel
    rows: 1
answer: |
  select 'Posted in #' || :channel
