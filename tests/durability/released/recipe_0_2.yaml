version: 1
name: answer_senders
description: Answer the senders of the latest five emails
inputs:
  subject:
    type: string
    default: Invoice
steps:
- id: mail
  tool: GMAIL_FETCH_EMAILS
  fetch: 5
- id: sent
  tool: GMAIL_SEND_EMAIL
  arguments:
    body: Paid in full
  sql: |-
    select sender as recipient_email, :subject as subject
    from mail
  rows: 5
answer: |-
  select 'Answered ' || count(*) from sent
