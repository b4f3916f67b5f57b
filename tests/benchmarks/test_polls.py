import pytest
from click.testing import CliRunner

from benchmarks import polls


@pytest.mark.slow
def test_the_command_fills_in_its_table(tmp_path):
    (page := tmp_path / "page.md").write_text("<!-- polls --><!-- /polls -->")
    CliRunner().invoke(polls.main, ["--handled", "200", "--rounds", "1", "--page", str(page)], catch_exceptions=False)
    assert "| SQLite |" in page.read_text()
