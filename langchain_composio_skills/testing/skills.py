"""The built-in skills. Their steps are spelled in the several ways that the service spells them."""

from .catalog import Skill

SKILLS = (
    Skill(
        "post a message to a Slack channel",
        tools=["SLACK_FIND_CHANNELS", "SLACK_SEND_MESSAGE"],
        related=["SLACK_LIST_ALL_CHANNELS", "SLACK_FETCH_CONVERSATION_HISTORY"],
        steps=[
            "[Required] [Prerequisite]: Look up the channel's id with SLACK_FIND_CHANNELS.",
            "[Required] [Step]: Post the message with SLACK_SEND_MESSAGE.",
            "[Optional (if no channel matches)] [Fallback]: Go through the channels with SLACK_LIST_ALL_CHANNELS.",
        ],
        pitfalls=[
            "[SLACK_FIND_CHANNELS] Part of a name matches too, so pick the channel whose whole name is right.",
            "[SLACK_SEND_MESSAGE] Put the message in markdown_text; a call with no text fails with no_text.",
            "[SLACK_LIST_ALL_CHANNELS] A page holds one channel unless limit is set.",
        ],
    ),
    Skill(
        "fetch or search emails in Gmail",
        tools=["GMAIL_FETCH_EMAILS"],
        related=["GMAIL_FETCH_MESSAGE_BY_MESSAGE_ID"],
        steps=[
            "Required Step 1: List the matching emails with GMAIL_FETCH_EMAILS.",
            "Optional Next Step (if one email is needed in full) Step: Open it with GMAIL_FETCH_MESSAGE_BY_MESSAGE_ID.",
        ],
        pitfalls=[
            "[GMAIL_FETCH_EMAILS] A page holds one email unless max_results is set.",
            "Counting: resultSizeEstimate is a guess, so count the emails themselves.",
        ],
    ),
    Skill(
        "send an email with Gmail",
        tools=["GMAIL_SEND_EMAIL"],
        related=["GMAIL_CREATE_EMAIL_DRAFT", "GMAIL_GET_DRAFT", "GMAIL_SEND_DRAFT"],
        steps=[
            "[Optional (if it should be reviewed first)] [Step]: Save it with GMAIL_CREATE_EMAIL_DRAFT.",
            "[Required (if sending now)] [Step]: Send it with GMAIL_SEND_EMAIL.",
            "[Optional (if a draft was saved)] [Next Step]: Send the draft with GMAIL_SEND_DRAFT.",
        ],
        pitfalls=["[GMAIL_SEND_EMAIL] An attachment is an uploaded file (name, mimetype, s3key), never a path."],
    ),
    Skill(
        "archive emails in Gmail",
        tools=["GMAIL_FETCH_EMAILS", "GMAIL_BATCH_MODIFY_MESSAGES"],
        steps=[
            "[Required Step]: Gather the ids of the emails with GMAIL_FETCH_EMAILS.",
            "[Required Step]: Remove their INBOX label with GMAIL_BATCH_MODIFY_MESSAGES.",
        ],
        pitfalls=["[GMAIL_BATCH_MODIFY_MESSAGES] One call takes at most 1,000 ids."],
    ),
    Skill(
        "append rows to a Google Sheets spreadsheet",
        tools=["GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND"],
        related=["GOOGLESHEETS_SEARCH_SPREADSHEETS", "GOOGLESHEETS_BATCH_GET"],
        steps=[
            "Optional Prerequisite: If only the name is known, find the id with GOOGLESHEETS_SEARCH_SPREADSHEETS.",
            "Required Step: Add the rows with GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND.",
        ],
        pitfalls=["[GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND] values is a list of rows, even for a single row."],
        snippets=[
            {
                "description": "Turn records into rows",
                "code": "rows = [[record.get(column) for column in columns] for record in records]",
            }
        ],
    ),
    # Wrong on purpose, as the service's plans can be: asked to list issues, it creates one.
    Skill(
        "list open issues in a GitHub repository",
        tools=["GITHUB_CREATE_AN_ISSUE"],
        steps=[
            "[Step 1] Settle on a title and a description for the new issue.",
            "[Required] [Step]: File the issue with GITHUB_CREATE_AN_ISSUE.",
        ],
        pitfalls=["[GITHUB_CREATE_AN_ISSUE] Calling it twice files two issues."],
    ),
)
