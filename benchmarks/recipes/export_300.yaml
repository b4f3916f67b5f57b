name: export_bugs
description: Add the number and title of every open bug of acme/api to Sheet1 of a spreadsheet
inputs:
  spreadsheet: {type: string, default: Bug tracker}
steps:
  - id: found
    tool: GOOGLESHEETS_SEARCH_SPREADSHEETS
    sql: select :spreadsheet as query
    fetch: all
  - id: bugs
    tool: GITHUB_LIST_REPOSITORY_ISSUES
    arguments: {owner: acme, repo: api, labels: bug}
    fetch: all
  - id: sheet
    sql: select id from found where name = :spreadsheet
    rows: 1
  - tool: GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND
    arguments: {range: Sheet1, valueInputOption: RAW}
    sql: |
      select id as spreadsheetId, (select json_group_array(json_array(number, title)) from bugs) as "values"
      from sheet where exists (select 1 from bugs)
