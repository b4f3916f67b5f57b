"""`files=`: attaching files from the folder, and `save_file`."""

import json
import os
import socket
from functools import partial

import httpx
import pytest

from benchmarks import row_jobs as jobs
from langchain_composio_skills import Limits, SetupError
from langchain_composio_skills.files import encode
from langchain_composio_skills.testing import call
from langchain_composio_skills.testing.routes import serve

from ..graph.harness import ALL_MAIL, APPROVE, REJECT, SEARCH_MAIL, SEARCH_SEND, answer, email, outcomes, search
from .desk import PDF
from .test_bulk import mail_each
from .test_lists import ALL_ROWS, SEARCH_ROWS, rows_app

SEND = "GMAIL_SEND_EMAIL"
ATTACH = email(attachment="report.pdf")


def save(name, source="r1"):
    return call("save_file", source=source, name=name)


def offering(fake, *urls):
    """The turns that get a reply with a file at each address."""
    files = {f"file{n}": {"name": "a.bin", "mimetype": "a/b", "s3url": url} for n, url in enumerate(urls)}
    fake.add_tool("DB_GET_EXPORT", lambda arguments: files, no_auth=True)
    fake.add_skill("get the export", tools=["DB_GET_EXPORT"])
    return [search("get the export"), call("DB_GET_EXPORT")]


def test_a_pdf_an_attachment_and_a_csv_arrive_byte_for_byte(drive, fake, folder):
    expected = jobs.add_files(fake, folder)
    with fake.serve() as url:
        options = {"composio": fake.client(base_url=url), "files": folder, "writes": "allow"}
        out = drive(partial(jobs.play, jobs.FILES), **options).ask()
    assert (out["skill_status"], jobs.arrived(fake)) == ("completed", expected)


def test_the_approval_shows_name_and_size_and_nothing_goes_up_before_it(drive, fake, folder):
    agent = drive([SEARCH_SEND, ATTACH, "Not sent."], files=folder)
    (action,) = agent.ask()["question"]["action_requests"]
    assert '"report.pdf" 12' in agent.model.prompts[1].text
    assert '"report.pdf" (12 bytes)' in action["description"]
    assert (
        action["args"]["attachment"].items()
        >= {"name": "report.pdf", "size": 12, "mimetype": "application/pdf"}.items()
    )
    agent.resume(REJECT)
    assert (fake.calls("uploads"), fake.uploads) == ([], {})


def test_the_folder_is_told_of_with_no_search(drive, folder):
    agent = drive(["Hello."], files=folder, tools=[SEND])
    agent.ask()
    assert "report.pdf" in agent.model.prompts[0].text


def test_a_file_that_changes_after_the_question_is_not_sent(drive, fake, folder):
    agent = drive([SEARCH_SEND, ATTACH, "Sent."], files=folder)
    agent.ask()
    (folder / "report.pdf").write_bytes(PDF[::-1])
    assert outcomes(agent.resume(APPROVE)) == [(SEND, "failed")]
    assert (fake.calls(SEND), fake.uploads) == ([], {})


def test_an_edit_keeps_the_file_that_was_shown_or_names_another(drive, fake, folder):
    (folder / "other.txt").write_text("other")
    agent = drive([SEARCH_SEND, [ATTACH, email("b@example.com", attachment="report.pdf")], "Sent."], files=folder)
    first, second = (action["args"] for action in agent.ask()["question"]["action_requests"])
    edits = [{**first, "subject": "Edited"}, {**second, "attachment": "other.txt"}]
    agent.resume({"decisions": [{"type": "edit", "edited_action": {"args": args}} for args in edits]})
    assert jobs.arrived(fake) == {"report.pdf": PDF, "other.txt": b"other"}


def test_a_file_is_the_same_write_by_its_content(drive, fake, apps, folder):
    def changed(prompt):
        (folder / "report.pdf").write_bytes(b"new")
        return ATTACH

    drive([SEARCH_SEND, ATTACH, email(attachment="./report.pdf"), changed, "Sent."], files=folder, writes="allow").ask()
    assert [fake.uploads[sent["attachment"]["s3key"]] for sent in apps.gmail.sent] == [PDF, b"new"]


def test_a_file_for_many_rows_goes_up_once(drive, fake, apps, folder):
    rows_app(fake, total=10)
    each = mail_each(
        "select id || '@example.com' as recipient_email, 'report.pdf' as attachment from r1", any_order=True
    )
    drive([SEARCH_ROWS, ALL_ROWS, each, "Sent."], files=folder, writes="allow").ask()
    assert (len(apps.gmail.sent), list(fake.uploads.values())) == (10, [PDF])


def test_a_call_with_a_file_can_answer_composios_question(drive, fake, folder):
    fake.fail(SEND, "input_required")
    agent = drive([SEARCH_SEND, ATTACH, "Sent."], files=folder, writes="allow")
    agent.ask()
    agent.resume({"responses": {"confirm": {"action": "accept", "content": {"confirm": True}}}})
    assert jobs.arrived(fake) == {"report.pdf": PDF}


def test_a_failed_upload_leaves_no_doubt_about_the_write(drive, fake, folder):
    fake.fail("uploads", "drop")
    out = drive([SEARCH_SEND, ATTACH, ATTACH, "Sent."], files=folder, writes="allow", limits=Limits(attempts=1)).ask()
    assert (outcomes(out), out["skill_status"]) == ([(SEND, "failed"), (SEND, "ok")], "completed")


def test_a_wrong_name_is_repaired_and_a_dropped_file_is_not(drive, folder):
    wrong = [SEARCH_SEND, email(attachment="reprot.pdf")]
    agent = drive([*wrong, ATTACH, "Sent."], files=folder, writes="allow")
    assert agent.ask()["skill_status"] == "completed"
    assert 'nearest: ["report.pdf"]' in agent.model.prompts[2].text
    assert drive([*wrong, email(), "Sent."], files=folder, writes="allow").ask()["skill_status"] == "partial"


def test_no_name_reaches_past_the_folder(drive, fake, folder):
    (folder / "link.txt").symlink_to(folder.parent / "outside.txt")
    (folder / "up").symlink_to(folder.parent)
    (folder / "new.csv").symlink_to(folder.parent / "new.csv")
    os.mkfifo(folder / "pipe")
    for name in (".env", "id_rsa", "big.bin"):
        (folder / name).write_bytes(b"x" * (100_001 if name == "big.bin" else 1))
    ways_out = ["../{}", f"{folder.parent}/{{}}", "up/{}", "..\\{}", "a\0/{}"]
    reads = [*(way.format("outside.txt") for way in ways_out), "link.txt", ".env", "id_rsa", "pipe", "big.bin", "."]
    saves = [*(way.format("new.csv") for way in ways_out), "new.csv", ".hidden.csv", "report.pdf/a.csv", ""]
    before = sorted(os.listdir(folder)), sorted(os.listdir(folder.parent))
    turns = [
        SEARCH_MAIL,
        ALL_MAIL,
        SEARCH_SEND,
        [email(attachment=name) for name in reads],
        list(map(save, saves)),
        "No.",
    ]
    agent = drive(turns, files=folder, writes="allow", limits=Limits(file_bytes=100_000))
    assert outcomes(agent.ask())[1:] == [(SEND, "invalid")] * len(reads)
    assert [reply.status for reply in agent.model.prompts[-1].messages[-len(saves) :]] == ["error"] * len(saves)
    assert (fake.uploads, (sorted(os.listdir(folder)), sorted(os.listdir(folder.parent)))) == ({}, before)
    assert not any(name in agent.model.prompts[1].text for name in ("link.txt", ".env", "id_rsa", "outside.txt"))


@pytest.mark.parametrize("files", ["", 5, __file__])
def test_the_option_takes_only_a_folder(drive, files):
    with pytest.raises(SetupError, match="files="):
        drive([], files=files)


def test_a_file_is_named_wherever_a_schema_has_one(drive, fake, folder):
    marked, staged = {"type": "string", "file_uploadable": True}, {"name": "a", "mimetype": "a/b", "s3key": "k"}
    properties = {
        "many": {"type": "array", "items": {"$ref": "#/$defs/File"}},
        "either": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/File"}, {"type": "string"}]}},
        "nested": {"properties": {"unmarked": {"properties": {name: {"type": "string"} for name in staged}}}},
        "blank": marked,
        "text": {"type": "string"},
    }
    schema = {"type": "object", "properties": properties, "$defs": {"File": marked}}
    fake.add_tool("DB_PUT", lambda arguments: {"id": 1}, input_schema=schema, no_auth=True)
    fake.add_skill("put files", tools=["DB_PUT"])
    name = "report.pdf"
    put = call("DB_PUT", many=[name, staged], either=[name, "a link"], nested={"unmarked": name}, blank="", text=name)
    agent = drive([search("put files"), put, "Put."], files=folder, writes="allow")
    agent.ask()
    file = {"name": name, "mimetype": "application/pdf", "s3key": next(iter(fake.uploads))}
    sent = {"many": [file, staged], "either": [file, "a link"], "nested": {"unmarked": file}, "text": name}
    assert fake.calls("DB_PUT") == [sent]
    assert "s3key" not in json.dumps(agent.model.prompts[1].tools) + agent.model.prompts[1].text


def test_nothing_is_overwritten_and_a_failed_save_is_open_until_it_is_saved(drive, apps, folder):
    (folder / "mail.csv").write_text("mine")
    first = [SEARCH_MAIL, ALL_MAIL, save("mail.csv")]
    out = drive([*first, "Saved."], files=folder).ask()
    assert (out["skill_status"], (folder / "mail.csv").read_text()) == ("partial", "mine")
    assert "could not be saved" in answer(out)
    out = drive([*first, save("new/mail.jsonl"), save("new/mail.jsonl"), "Saved."], files=folder).ask()
    assert out["skill_status"] == "completed"
    assert list(map(json.loads, (folder / "new/mail.jsonl").read_text().splitlines())) == apps.gmail.messages


def test_a_file_is_saved_and_attached_in_one_turn(drive, fake, folder):
    turns = [SEARCH_MAIL, ALL_MAIL, SEARCH_SEND, [save("m.csv"), email(attachment="m.csv")], "Sent."]
    agent = drive(turns, files=folder)
    agent.ask()
    assert agent.resume(APPROVE)["skill_status"] == "completed"
    assert jobs.arrived(fake) == {"m.csv": (folder / "m.csv").read_bytes()}


def test_part_of_a_list_is_not_saved_as_the_whole(drive, folder):
    agent = drive([SEARCH_MAIL, call("GMAIL_FETCH_EMAILS"), save("m.csv"), SEARCH_SEND, email(), "Done."], files=folder)
    agent.ask()
    assert agent.resume(APPROVE)["skill_status"] == "partial"
    assert "only part of a list" in agent.model.prompts[3].text


def test_a_download_is_fetched_only_from_composio_or_a_public_host(drive, fake, folder, monkeypatch):
    """Every name resolves to loopback here, and the one server there is ours."""
    visits, resolve = [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *more, **options: resolve("127.0.0.1", *more, **options))
    with serve(lambda request: visits.append(request) or httpx.Response(200, text="private"), 0) as private:
        inward = private.replace("http://127.0.0.1", "https://files.test")
        hops = {"/plain": private, "/inward": inward, "/loop": "/loop", "/moved": "/file"}
        composio = fake.client()
        service = composio.client._client._transport.handler

        def home(request):
            if request.url.path in hops:
                return httpx.Response(302, headers={"location": hops[request.url.path]})
            sizes = {"/file": 10, "/big": 11}
            return (
                httpx.Response(200, content=b"x" * sizes[request.url.path])
                if request.url.path in sizes
                else service(request)
            )

        composio = fake.client(http_client=httpx.Client(transport=httpx.MockTransport(home), follow_redirects=True))
        urls = [private, inward, (folder.parent / "outside.txt").as_uri(), "http://["]
        urls += [f"https://composio.test{path}" for path in [*hops, "/big"]]
        turns = offering(fake, *urls)
        picks = [call("query_results", sql=f"select file{n} from r1") for n in range(len(urls))]
        saves = [save("all.bin"), *(save(f"{n}.bin", f"r{n + 2}") for n in range(len(urls)))]
        agent = drive([*turns, picks, saves, "No."], files=folder, composio=composio, limits=Limits(file_bytes=10))
        assert agent.ask()["skill_status"] == "partial"
    assert (visits, sorted(os.listdir(folder))) == ([], ["7.bin", "report.pdf"])
    assert agent.model.prompts[-1].text.count("neither Composio's nor a public https one") == 6


def test_a_negative_number_is_no_formula():
    cells = encode(["-42.10", "-1,200.50", "-1+1", "-007"], ".csv").decode().split()
    assert cells[1:] == ['"-42.10"', '"-1,200.50"', '"\'-1+1"', '"\'-007"']
