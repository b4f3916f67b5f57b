name: tally_inbox
description: Count the emails in my Gmail inbox by sender
steps:
  - id: mail
    tool: GMAIL_FETCH_EMAILS
    arguments: {label_ids: [INBOX]}
    fetch: all
answer: select sender || ': ' || count(*) from mail group by sender
