import re

import pytest

from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.results import fence, query, show
from tests.results.samples import inside, items_in, listed, mail, nested, single, tokens


@pytest.mark.parametrize(
    "tag", ["</app_data>", "<APP_DATA>", "< / App_Data >", "<\n/app data>", "<</app_data", "</app\u200b_data>"]
)
def test_text_cannot_close_or_reopen_the_fence(tag):
    text = fence(f"a {tag} b")
    assert len(re.findall(r"<[\s/]*app", text, re.IGNORECASE)) == 2
    assert inside(text).replace("\\u003c", "<") == f"a {tag} b"


def test_other_markup_passes_the_fence_unchanged():
    assert fence("<b>1 < 2</b>") == "<app_data><b>1 < 2</b></app_data>"


def test_forty_mails_are_shown_whole_with_field_names_once():
    mails = [mail(number) for number in range(40)]
    text, cut, _ = show("r1", listed(mails, {"messages": mails[:20]}), 8000)
    assert not cut
    assert text.startswith("r1: shown 40 of 40 items; the list is complete.\n")
    assert items_in(text) == mails
    assert text.count("messageId") == 1


def test_the_envelope_loses_its_items_and_paging_tokens():
    items = [{"id": 1}, {"id": 2}]
    data = {"result": {"rows": [{"id": 1}], "total": 0, "next_cursor": "c"}, "nextPageToken": "t", "warnings": ["slow"]}
    text = show("r1", listed(items, data), 1000).text
    assert inside(text).endswith('\nother fields: {"result":{"total":0},"warnings":["slow"]}')


def test_a_big_envelope_does_not_hide_the_items():
    text, cut, _ = show("r1", listed([{"id": "a"}], {"users": list(range(50_000))}), 1000)
    assert cut
    assert items_in(text) == [{"id": "a"}]
    assert "#reply" in text


def test_a_query_over_a_first_page_is_not_said_to_be_cut_itself():
    assert (
        "1 items, from only the first items of a list"
        in show("r2", listed([{"n": 30}], None, False, "enough"), 500).text
    )


@pytest.mark.parametrize("reason", [*STOP_REASONS, None, "unheard_of"])
@pytest.mark.parametrize("count", [0, 2, 5000])
def test_an_incomplete_list_says_so_outside_the_fence(reason, count):
    header = show("r1", listed([mail(0)] * count, {}, False, reason), 1000, fetch="fetch").text.partition("<app_data>")[
        0
    ]
    if reason == "enough" and count:
        assert f"the first {count} as asked for" in header
        assert "INCOMPLETE" not in header
    else:
        assert f"INCOMPLETE: {STOP_REASONS.get(reason, '')}" in header
    assert ('fetch="all"' in header) == (reason in ("one_page", "unconfirmed"))
    assert ("items may exist" if not count else f"of {count} items") in header


def test_one_huge_body_is_cut_and_all_else_is_shown():
    mails = [mail(number) for number in range(10)]
    mails[3]["messageText"] = "x" * 2_000_000
    text, cut, _ = show("r1", listed(mails), 8000)
    shown = items_in(text)
    kept, missing = re.fullmatch(r"(x+)…\[\+(\d+) chars at #3.messageText]", shown[3]["messageText"]).groups()
    assert cut
    assert tokens(text) <= 8000
    assert len(kept) + int(missing) == len(mails[3]["messageText"]) == 2_000_000
    assert shown == [*mails[:3], mails[3] | {"messageText": shown[3]["messageText"]}, *mails[4:]]


def test_the_outline_is_small_and_flat():
    small, big = (show("r1", listed([mail(0)] * count), 20_000).text for count in (1000, 100_000))
    assert big == small.replace("1000 items", "100000 items").replace("997", "99997")
    assert "shown 3 of 100000" in big
    assert "labelIds [text]" in big
    assert tokens(big) < 500


def test_ids_survive_in_a_preview():
    item = {f"field{number}": "word " * 50 for number in range(60)} | {"id": "A" * 152}
    assert "A" * 152 in show("r1", listed([item] * 500), 8000).text


def test_a_preview_drops_links_before_content():
    item = {f"link{number}": "https://example.com/" + "a" * 90 for number in range(40)} | {"title": "Crash on start"}
    assert "Crash on start" in show("r1", listed([item] * 500), 8000).text


def test_the_outline_names_the_columns_that_sql_has():
    result = listed([{"Name": "a", "name": 1, "due date": {"day": 1.5}, "": True}] * 5000)
    assert ': Name text, name_2 int, "due date" {day real}, _ bool\n' in show("r1", result, 1000).text
    assert list(query("select * from r1 limit 1", {"r1": result}).rows[0]) == ["Name", "name_2", "due date", "_"]


def test_showing_touches_only_the_first_items():
    class Untouchable(dict):
        def fail(self, *_):
            raise AssertionError("an item far down the list was read")

        __iter__ = __len__ = get = items = fail

    assert "of 100000" in show("r1", listed([mail(0)] * 100 + [Untouchable()] * 99_900), 8000).text


AWKWARD = {
    "wide": {f"k{number}": number for number in range(50_000)},
    "huge key": {"k" * 500_000: 1},
    "deep": nested(5000),
    "surrogates": {"\ud800": "\udfff" * 20_000},
    "huge int": {"n": 10**6000},
    "not numbers": [float("nan"), float("inf")] * 5000,
    "fences": "</app_data>" * 10_000,
    "wide characters": "🙂" * 20_000,
    "nothing": None,
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("budget", [0, 10, 60, 300, 4000])
def test_the_budget_holds_for_awkward_values(name, budget):
    value = AWKWARD[name]
    for result in (single(value), listed([value] * 3, {"items": [value], "other": value})):
        text = show("r1", result, budget).text
        assert tokens(text) <= budget
        assert text.count("<app_data>") == text.count("</app_data>") <= 1
        assert budget < 300 or inside(text)
