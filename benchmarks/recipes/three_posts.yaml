name: announce
description: Post a text in each of several Slack channels
inputs:
  channels: {type: array, items: {type: string}, default: [releases, sales, support]}
  text: {type: string, default: v2 is out}
steps:
  - id: found
    tool: SLACK_FIND_CHANNELS
    arguments: {exact_match: true}
    sql: select value as query from json_each(:channels)
  - id: missing_or_doubled
    sql: select value from json_each(:channels) where (select count(*) from found where name = value) != 1
    rows: 0
  - tool: SLACK_SEND_MESSAGE
    sql: select id as channel, :text as markdown_text from found where name = _query
    any_order: true
answer: select 'Posted in every channel.'
