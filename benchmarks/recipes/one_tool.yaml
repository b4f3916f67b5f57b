name: send_email
description: Send an email with the given subject and body
inputs:
  to: {type: string, default: billing@example.com}
  subject: {type: string, default: Invoice 7}
  body: {type: string, default: Paid in full}
steps:
  - tool: GMAIL_SEND_EMAIL
    sql: select :to as recipient_email, :subject as subject, :body as body
answer: select 'Sent to ' || :to
