import json

from dsh_acp.testing import call


def said_in(dsh, folder, text, *moves):
    home = dsh.workspace
    dsh.workspace = home / folder
    dsh.workspace.mkdir(parents=True, exist_ok=True)
    chat = dsh.start()
    chat.prompt(text, *moves)
    dsh.workspace = home
    return chat.id


def test_only_this_project_is_searched_and_read(dsh):
    for repository in (".", "vendor"):
        dsh.file(f"{repository}/.git/HEAD", "")
    ours = said_in(dsh, "src", "We chose the Walrus cache for speed.")
    strangers = [said_in(dsh, folder, "The walrus of another client.") for folder in ("vendor", "../work space 2")]
    reads = [call("session_read", session_id=each) for each in (ours, *strangers)]
    found, text, *refused = dsh.start().prompt("walrus", call("session_search", query="walrus, cache?"), *reads).results
    assert found.split("\n")[1:] == ["  offset 1, user: We chose the Walrus cache for speed."]
    assert ours in found
    assert text == "[1] user: We chose the Walrus cache for speed.\n[2] assistant: Done."
    assert [each.partition(":")[0] for each in refused] == ["SESSION_NOT_FOUND"] * 2


def test_what_another_session_read_stays_there(dsh):
    dsh.file(".env", "TOKEN=walrus")
    earlier = said_in(dsh, ".", "Look.", call("read", file_path=".env"))
    found, text = (
        dsh.start().play(call("session_search", query="walrus"), call("session_read", session_id=earlier)).results
    )
    assert found.startswith("Nothing matches in 1 earlier")
    assert "call: Read .env" in text
    assert "walrus" not in text


def test_a_damaged_session_is_counted_and_hides_no_other(dsh):
    earlier = said_in(dsh, ".", "We chose the walrus cache.")
    header = {"version": 1, "id": "broken", "cwd": str(dsh.workspace)}
    (dsh.home / "sessions/broken").mkdir()
    (dsh.home / "sessions/broken/session.jsonl").write_text(f"{json.dumps(header)}\nwalrus\n{{}}\n")
    (found,) = dsh.start().play(call("session_search", query="walrus")).results
    assert earlier in found
    assert found.endswith("[1 sessions are damaged, and were not searched.]")


def test_what_compaction_took_is_found(dsh):
    dsh.file("notes", "filler\n" * 900 + "the port is 4711\n")
    chat = dsh.start()
    chat.play(call("read", file_path="notes"))
    assert chat.play(call("session_search", query="port")).results[0].startswith("Nothing matches")
    chat.prompt("/compact")
    (found,) = chat.play(call("session_search", query="port")).results
    assert "(this one)" in found
    assert "the port is 4711" in found


def test_a_long_session_is_read_in_pages(dsh):
    earlier = said_in(dsh, ".", "word " * 6000 + "end")
    reads = [call("session_read", session_id=earlier, offset=offset) for offset in (1, 6, 99)]
    first, second, past = dsh.start().play(*reads).results
    assert first.endswith("Go on with offset=6.)")
    assert (first + second).count("word") == 6000
    assert past.startswith("SESSION_BAD_OFFSET")
