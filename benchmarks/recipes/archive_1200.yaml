name: archive_inbox
description: Archive every email in my Gmail inbox
steps:
  - id: mail
    tool: GMAIL_FETCH_EMAILS
    arguments: {label_ids: [INBOX], ids_only: true}
    fetch: all
  - tool: GMAIL_BATCH_MODIFY_MESSAGES
    arguments: {removeLabelIds: [INBOX]}
    sql: select messageId from mail
    collect: messageIds
answer: select 'Archived ' || count(*) || ' emails.' from mail
