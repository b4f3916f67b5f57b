"""`run --files`, and leaving rows out of an approval."""

from langchain_composio_skills.testing import call
from tests.engine.test_bulk import ARCHIVE
from tests.graph.harness import SEARCH_ARCHIVE, SEARCH_SEND, email


def test_a_file_is_attached_after_a_pause_and_an_edit(cli, fake, provider, tmp_path):
    (folder := tmp_path / "files").mkdir()
    (folder / "report.pdf").write_bytes(b"%PDF\xff")
    provider.turns = [SEARCH_SEND, email(attachment="report.pdf"), "Sent."]
    paused = cli("run", "Send the report", "--thread", "t", "--files", "files")
    assert '"report.pdf" (5 bytes)' in paused.stderr
    assert f"--files {folder}" in paused.stderr
    assert cli("run", "--thread", "t", "--files", "files", typed=["e", "subject", "Report", "a"]).exit_code == 0
    (sent,) = fake.apps("u1").gmail.sent
    assert (sent["subject"], fake.uploads[sent["attachment"]["s3key"]]) == ("Report", b"%PDF\xff")


def test_a_folder_that_is_not_there_is_wrong_usage(cli, provider):
    assert cli("run", "Send the report", "--files", "absent").exit_code == 2


def test_rows_are_left_out_by_number(cli, fake, provider):
    provider.turns = [SEARCH_ARCHIVE, call("GMAIL_FETCH_EMAILS", fetch=4), ARCHIVE, "Archived."]
    result = cli("run", "Archive four", typed=["l", "2, 5", "2 4", "a"])
    assert "Give row numbers from 1 to 4" in result.stderr
    assert ["INBOX" in message["labelIds"] for message in fake.apps("u1").gmail.messages[:4]] == [0, 1, 0, 1]
    assert result.exit_code == 3
