import json
import os
import pty
import subprocess
import sys

import pytest

from support.model_server import KEY, ModelServer, document, failure

DSH = [sys.executable, "-m", "dsh_acp"]


class Login:
    def __init__(self, server, home):
        self.server, self.file = server, home / "credentials.json"
        self.env = server.environment | {"DSH_HOME": str(home), "HOME": str(home), "DEEPSEEK_API_KEY": ""}

    def __call__(self, *arguments, typed=f"{KEY}\n"):
        done = subprocess.run([*DSH, "login", *arguments], input=typed.encode(), env=self.env, capture_output=True)
        said = (done.stdout + done.stderr).decode()
        assert KEY not in said and "Traceback" not in said
        return done.returncode, said

    def on_a_terminal(self, *dialogue):
        """Type each answer once its prompt shows."""
        terminal, its_end = pty.openpty()
        take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        process = subprocess.Popen([sys.executable, "-c", take_terminal, *DSH, "login"], stdin=its_end, env=self.env)
        shown = b""
        for prompt, answer in dialogue:
            while prompt not in shown:
                shown += os.read(terminal, 4096)
            os.write(terminal, answer)
        status = process.wait()
        os.close(terminal)
        os.close(its_end)
        return status, shown.decode()

    def model_of_the_next_run(self):
        subprocess.run([*DSH, "Say hello"], env=self.env, cwd=self.file.parent, capture_output=True, check=True)
        return self.server.last.body["model"]

    @property
    def stored(self):
        return json.loads(self.file.read_text()) if self.file.exists() else {}


@pytest.fixture
def login(tmp_path):
    with ModelServer() as server:
        yield Login(server, tmp_path)


def test_piped_keys_are_checked_and_stored_side_by_side(login):
    gets = login.server.gets
    assert login(typed=f"\ufeff {KEY}\r\n")[0] == 0
    assert (gets[0].path, gets[0].headers["authorization"]) == ("/models", f"Bearer {KEY}")
    assert login("Anthropic", typed="other")[0] == 0
    assert (gets[-1].path, gets[-1].headers["x-api-key"]) == ("/v1/models", "other")
    assert login.stored == {"DEEPSEEK_API_KEY": KEY, "ANTHROPIC_API_KEY": "other"}
    assert login.file.stat().st_mode & 0o777 == 0o600


def test_a_refused_key_is_stored_only_on_request(login):
    login.server.listing = failure(401, f"{KEY} is not valid")
    status, said = login()
    assert (status, login.stored) == (1, {}) and "is not valid" in said and "--no-check" in said
    status, said = login("--no-check")
    assert (status, len(login.server.gets), login.stored) == (0, 1, {"DEEPSEEK_API_KEY": KEY})
    assert "not tried" in said


def test_a_server_without_a_list_of_models_is_asked_for_a_token(login):
    login.server.listing, login.server.script = failure(404, "No route"), [failure(401, "Wrong key")]
    assert (login("deepseek")[0], login.server.last.body["max_tokens"]) == (1, 1)


def test_the_model_in_use_picks_the_provider_and_a_rival_variable_is_named(login):
    login.env |= {"DSH_MODEL": "openai/model", "OPENAI_API_KEY": "exported"}
    assert "OPENAI_API_KEY is set to another key" in login()[1]
    assert login.stored == {"OPENAI_API_KEY": KEY}


@pytest.mark.parametrize(
    ("arguments", "typed"), [((), ""), ((), "two words"), ((), "“curly”"), ((KEY,), KEY), (("openai", KEY), KEY)]
)
def test_wrong_input_stores_and_sends_nothing(login, arguments, typed):
    assert (login(*arguments, typed=typed)[0], login.stored, login.server.gets) == (2, {}, [])


def test_a_damaged_file_is_left_as_it_is(login):
    login.file.write_text('{"OPENAI_API_KEY": "kept"')
    status, said = login()
    assert (status, login.file.read_text()) == (2, '{"OPENAI_API_KEY": "kept"') and str(login.file) in said


def test_a_terminal_gets_menus_and_never_shows_the_key(login):
    dialogue = [(b"Provider [", b"2\n"), (b"(hidden)", f"{KEY}\n".encode()), (b"Model [", b"99\n")]
    status, shown = login.on_a_terminal(*dialogue, (b"no number 99", b"3\n"), (b"New sessions", b""))
    assert (status, login.stored) == (0, {"ANTHROPIC_API_KEY": KEY}) and KEY not in shown
    assert login.model_of_the_next_run() == "claude-haiku-5-5"


def test_a_local_server_needs_no_key_and_offers_its_own_models(login):
    login.env["OLLAMA_BASE_URL"] = login.server.url
    login.server.listing = document({"data": [{"id": "nomic-embed-text"}, {"id": "coder:7b"}]})
    assert (login("ollama", typed="")[0], login.stored) == (0, {})
    assert (login.model_of_the_next_run(), login.server.last.path) == ("coder:7b", "/v1/chat/completions")


def test_a_new_key_keeps_the_model_that_was_picked(login):
    login.env["GROQ_BASE_URL"] = login.server.url
    assert login("groq", "--model", "some/model")[0] == login("groq")[0] == 0
    assert login.model_of_the_next_run() == "some/model"


def test_ctrl_c_leaves_at_once(login):
    status, _ = login.on_a_terminal((b"Provider [", b"\n"), (b"(hidden)", b"\x03"), (b"Nothing was stored", b""))
    assert (status, login.stored) == (130, {})
