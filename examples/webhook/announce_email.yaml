# yaml-language-server: $schema=../../docs/recipe.schema.json
version: 1
name: announce_email
description: Say in a Slack channel that an email has come, with its sender and subject
inputs:
  event:
    type: object
    description: The data of a trigger for a new email
    required: [sender]
  channel: {type: string, default: support}
steps:
  - id: found
    tool: SLACK_FIND_CHANNELS
    sql: select :channel as query
  - tool: SLACK_SEND_MESSAGE
    sql: |
      select id as channel,
             'Email from ' || (:event->>'$.sender') || ': ' || coalesce(:event->>'$.subject', '') as markdown_text
      from found where name = :channel
    rows: 1
