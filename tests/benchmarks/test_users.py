from click.testing import CliRunner

from benchmarks import growth, users


def test_the_crowd_is_as_large_as_asked():
    with growth.sqlite() as database:
        service = users.Service(database)
        service.crowd(100)
        assert len(service.store.search((), limit=1_000)) == 100


def test_each_kind_of_work_gets_a_row_on_the_page(monkeypatch, tmp_path):
    monkeypatch.delenv("COMPOSIO_SKILLS_POSTGRES", raising=False)
    page = tmp_path / "page.md"
    page.write_text("<!-- users --><!-- /users -->")
    CliRunner().invoke(users.main, ["--entries", "50", "--rounds", "1", "--page", str(page)], catch_exceptions=False)
    rows = [line.split(" | ")[1] for line in page.read_text().splitlines() if line.startswith("| SQLite")]
    assert rows == ["A task", "`writes()`", "`forget()`"]
