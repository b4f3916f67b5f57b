name: open_issue
description: Open a GitHub issue in a repository of acme
inputs:
  repo: {type: string, default: api}
  title: {type: string, default: Login loops}
steps:
  - id: issue
    tool: GITHUB_CREATE_AN_ISSUE
    arguments: {owner: acme}
    sql: select :repo as repo, :title as title
answer: select 'Opened ' || html_url from issue
