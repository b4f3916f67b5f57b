name: pass_on_second_subject
description: Email someone with the subject of my second latest email
inputs:
  to: {type: string, default: support@example.com}
  body: {type: string, default: Please look}
steps:
  - id: latest
    tool: GMAIL_FETCH_EMAILS
    arguments: {max_results: 3}
  - tool: GMAIL_SEND_EMAIL
    sql: select :to as recipient_email, subject, :body as body from latest order by messageTimestamp desc limit 1 offset 1
    rows: 1
