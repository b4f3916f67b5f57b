name: post_message
description: Post a text in a Slack channel
inputs:
  channel: {type: string, default: eng}
  text: {type: string, default: deploy done}
steps:
  - id: found
    tool: SLACK_FIND_CHANNELS
    arguments: {exact_match: true}
    sql: select :channel as query
  - tool: SLACK_SEND_MESSAGE
    sql: select id as channel, :text as markdown_text from found where name = :channel
    rows: 1
answer: select 'Posted in #' || :channel
