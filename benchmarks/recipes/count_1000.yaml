name: count_inbox
description: Count the emails in my Gmail inbox
steps:
  - id: mail
    tool: GMAIL_FETCH_EMAILS
    arguments: {label_ids: [INBOX], ids_only: true}
    fetch: all
answer: select 'There are ' || count(*) || '.' from mail
