from support.model_server import KEY, failure


def doctor(desk):
    done = desk.run("doctor")
    assert KEY not in done.stdout + done.stderr
    lines = [line.split(maxsplit=2) for line in done.stdout.splitlines()[1:] if not line.startswith(" ")]
    return done.returncode, {subject: f"{verdict} {text}" for verdict, subject, text in lines}


def test_a_sound_set_up(desk):
    status, found = doctor(desk)
    assert status == 0 and list(found) == ["config", "key", "server", "sandbox", "search", "editor"]
    assert found["server"] == f"ok {desk.server.url} accepts the key"


def test_no_key_no_sandbox_and_no_ripgrep(desk):
    del desk.env["DEEPSEEK_API_KEY"], desk.env["OPENAI_BASE_URL"]
    desk.env["PATH"] = str(desk.root)
    desk.patch("- {id: sandbox, disabled: true}")
    status, found = doctor(desk)
    assert status == 1 and "dsh login" in found["key"] and desk.server.requests == []
    assert "Enable the row sandbox" in found["sandbox"] and "Install ripgrep" in found["search"]


def test_a_key_that_is_refused(desk):
    desk.server.listing = failure(401, f"{KEY} is wrong")
    status, found = doctor(desk)
    assert status == 1 and found["server"].startswith("FAIL") and "dsh login" in desk.run("doctor").stdout


def test_a_broken_patch(desk):
    desk.patch("- id: tool-fz")
    status, found = doctor(desk)
    assert status == 2 and "Did you mean tool-fs?" in found["config"] and "editor" in found
