name: count_bugs
description: Count the open bugs of acme/api
steps:
  - id: bugs
    tool: GITHUB_LIST_REPOSITORY_ISSUES
    arguments: {owner: acme, repo: api, labels: bug}
    fetch: all
answer: select 'It has ' || count(*) || '.' from bugs
