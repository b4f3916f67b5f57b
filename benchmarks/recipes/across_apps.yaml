name: post_latest_subject
description: Post the subject of the latest email from a sender in a Slack channel
inputs:
  sender: {type: string, default: alerts@example.com}
  channel: {type: string, default: eng}
steps:
  - id: latest
    tool: GMAIL_FETCH_EMAILS
    arguments: {max_results: 1}
    sql: select 'from:' || :sender as query
  - id: found
    tool: SLACK_FIND_CHANNELS
    arguments: {exact_match: true}
    sql: select :channel as query
  - tool: SLACK_SEND_MESSAGE
    sql: select found.id as channel, subject as markdown_text from latest, found where name = :channel
    rows: 1
