name: summarise_mail
description: Summarise my 40 latest emails, a line per sender, with how many they sent and what about
steps:
  - id: mail
    tool: GMAIL_FETCH_EMAILS
    arguments: {max_results: 40}
  - id: senders
    sql: select sender, count(*) as emails, group_concat(messageText, ' | ') as texts from mail group by sender
    instruction: Say in a few words what this sender's emails are about.
    fields: {about: string}
answer: select sender || ': ' || emails || ', about ' || about from senders
