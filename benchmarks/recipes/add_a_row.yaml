name: add_bug_row
description: Add a row with a number and a title to Sheet1 of a spreadsheet
inputs:
  spreadsheet: {type: string, default: Bug tracker}
  number: {type: integer, default: 61}
  title: {type: string, default: Login loops}
steps:
  - id: found
    tool: GOOGLESHEETS_SEARCH_SPREADSHEETS
    sql: select :spreadsheet as query
    fetch: all
  - tool: GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND
    arguments: {range: Sheet1, valueInputOption: RAW}
    sql: select id as spreadsheetId, json_array(json_array(:number, :title)) as "values" from found where name = :spreadsheet
    rows: 1
