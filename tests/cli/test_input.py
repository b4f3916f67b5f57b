"""JSON typed as an option."""

import pytest


@pytest.mark.parametrize("command", [("collect", "GMAIL_FETCH_EMAILS", "--args"), ("run", "--thread", "t", "--answer")])
@pytest.mark.parametrize(
    ("value", "told"),
    [("[" * 5_000 + "]" * 5_000, "100 levels"), ("[" * 400 + "]" * 400, "100 levels"), (r'"a\u0000"', "NUL")],
    ids=["5000 deep", "400 deep", "NUL"],
)
def test_json_that_cannot_be_stored_is_refused(cli, fake, command, value, told):
    result = cli(*command, f'{{"a": {value}}}')
    assert (result.exit_code, told in result.stderr, fake.requests) == (2, True, [])
