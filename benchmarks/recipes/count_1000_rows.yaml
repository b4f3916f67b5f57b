name: count_notion_rows
description: Count the rows of a Notion database
inputs:
  database: {type: string, default: 5c6a2821-6bb1-4a7e-b6e1-c50111515c3d}
steps:
  - id: pages
    tool: NOTION_QUERY_DATABASE
    sql: select :database as database_id
    fetch: all
answer: select 'There are ' || count(*) || '.' from pages
