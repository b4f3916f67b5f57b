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
  - tool: SLACK_SEND_MESSAGE # it takes a channel's name as well as its id
    sql: |
      select :channel as channel,
             'Email from ' || (:event->>'$.sender') || ': ' || coalesce(:event->>'$.subject', '') as markdown_text
