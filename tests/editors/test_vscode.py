"""The extension, as `dsh setup vscode` installs it, in code-server driven in Chromium."""

import json
import os
import re
import shlex
import signal
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

from dsh_acp.replay.script import call, say, together
from dsh_acp.seams.llm import Reply
from support.commands import eventually
from support.model_server import KEY, chunk, failure, stream
from support.programs import need

pytestmark = [pytest.mark.vscode, pytest.mark.timeout(400)]
PRICES = (
    'def total(prices, discount):\n    """The sum, less a discount in percent."""\n    return sum(prices) - discount\n'
)
FIXED = PRICES.replace("- discount", "* (1 - discount / 100)")
READ = call("read", file_path="prices.py")
EDIT = call("edit", file_path="prices.py", old_string="- discount", new_string="* (1 - discount / 100)")
SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "extensions.ignoreRecommendations": True,
    "workbench.enableExperiments": False,
    "workbench.settings.enableNaturalLanguageSearch": False,
    "json.schemaDownload.enable": False,
    "chat.disableAIFeatures": True,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "remote.autoForwardPorts": False,
    "files.autoSave": "off",
    "editor.minimap.enabled": False,
    "breadcrumbs.enabled": False,
    "window.autoDetectColorScheme": True,
}
FLAGS = "--auth none --bind-addr 127.0.0.1:0 --disable-telemetry --disable-update-check --disable-workspace-trust"
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Window:
    def __init__(self, desk, page, url):
        from playwright.sync_api import expect

        self.desk, self.page, self.url, self.expect = desk, page, url, expect
        self.chat = page.frame_locator("iframe.webview").frame_locator("#active-frame")
        self.diff = page.locator(".monaco-diff-editor")
        self.editor = page.locator('.monaco-editor[data-uri^="vscode-remote"]')
        expect.set_options(timeout=30_000)

    def start(self, *files):
        self.page.goto(f"{self.url}?folder={self.desk.workspace}")
        self.page.locator(".activitybar").get_by_role("tab", name="dsh").wait_for(timeout=90_000)
        for name in files:
            self.page.get_by_role("treeitem", name=name).dblclick()
            self.page.locator(f'.monaco-editor[data-uri$="{name}"]').wait_for()
        self.command("dsh: Open Chat")
        self.chat.locator("#picker-mode, .error").wait_for()

    def command(self, name):
        self.page.keyboard.press("F1")
        self.page.locator(".quick-input-box input").fill(f">{name}")
        self.choose(name)

    def choose(self, label):
        self.page.locator(".quick-input-list .monaco-list-row", has_text=label).first.click()

    def prompt(self, text, *script):
        self.desk.server.script = list(script)
        self.chat.locator("#prompt").fill(text)
        self.chat.locator("#prompt").press("Enter")

    def press(self, label):
        self.chat.get_by_role("button", name=label, exact=True).click()

    def shows(self, text):
        self.expect(self.chat.locator("#thread")).to_contain_text(text)

    def type_at_end(self, text):
        self.editor.click()
        self.page.keyboard.press("Control+End")
        self.page.keyboard.type(text)
        self.page.locator(".tab.dirty").wait_for()

    def photograph(self, name):
        if folder := os.environ.get("DSH_TEST_SCREENSHOTS"):
            sash = self.page.locator(".part.sidebar").bounding_box()
            self.page.mouse.move(sash["x"] + sash["width"], 300)
            self.page.mouse.down()
            self.page.mouse.move(430, 300, steps=3)
            self.page.mouse.up()
            self.page.mouse.move(900, 500)
            for scheme in ("light", "dark"):
                self.page.emulate_media(color_scheme=scheme)
                self.page.wait_for_timeout(2000)
                self.page.screenshot(path=Path(folder, f"{name}-{scheme}.png"))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=OFFLINE)


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """code-server with one folder of extensions for all tests, so that only the first builds ours."""
    need("npm")
    folder = tmp_path_factory.mktemp("code-server")
    real = Path(need("code-server"))
    start = shlex.join([str(real), "--extensions-dir", str(folder / "extensions")])
    own_node = shlex.quote(str(real.parent))  # conda-forge's script takes the first `node`, and needs its own
    (folder / "code-server").write_text(f'#!/bin/sh\nPATH={own_node}:$PATH exec {start} "$@"\n')
    (folder / "code-server").chmod(0o755)
    return folder / "code-server"


@pytest.fixture
def window(desk, browser, command, request):
    desk.env |= {"PATH": f"{command.parent}:{desk.env['PATH']}", "EXTENSIONS_GALLERY": "{}"}
    npm = {"npm_config_userconfig": str(Path.home() / ".npmrc"), "npm_config_cache": str(Path.home() / ".npm")}
    npm |= {name: value for name, value in os.environ.items() if re.match("(?i)npm_|node_|https?_proxy", name)}
    plain, desk.env = desk.env, desk.env | npm
    done = desk.run("setup", "vscode")
    assert done.returncode == 0, done.stderr
    desk.env = plain
    settings = desk.root / "user/.local/share/code-server/User/settings.json"
    settings.parent.mkdir(exist_ok=True)
    settings.write_text(json.dumps(SETTINGS))

    unset = {"DSH_HOME", "OPENAI_BASE_URL", getattr(request, "param", "")}  # the settings must name the home
    env = {name: value for name, value in desk.env.items() if name not in unset}
    log = desk.root / "code-server.log"
    with log.open("w") as output:
        server = subprocess.Popen([command, *FLAGS.split()], env=env, stdout=output, start_new_session=True)
    context = browser.new_context(viewport={"width": 1000, "height": 560}, color_scheme="dark")
    try:
        url = eventually(lambda: re.search(r"http://127.0.0.1:\d+/", log.read_text()), 60)[0]
        window = Window(desk, context.new_page(), url)
        window.server = psutil.Process(server.pid)
        yield window
        window.page.screenshot(path=desk.root / "last.png")
    finally:
        context.close()
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def sent(desk):
    return json.dumps(desk.server.last.body["messages"])


def test_an_accepted_edit_keeps_the_typing_and_is_one_step_of_undo(desk, window):
    file = desk.file("prices.py", "\ufeff" + PRICES.replace("\n", "\r\n"))
    window.start("prices.py")
    window.type_at_end("# typed before")
    window.prompt("Fix the discount.", READ, EDIT, say("Fixed."))
    window.expect(window.diff).to_contain_text("/ 100")
    assert "# typed before" in sent(desk) and b"typed" not in file.read_bytes()

    window.page.get_by_role("tab", name=re.compile(r"^prices\.py(?! \()")).click()
    window.editor.click()
    window.page.keyboard.press("Control+Home")
    window.page.keyboard.type("# typed meanwhile\n")
    window.press("Diff")
    window.page.get_by_role("button", name="Accept Edit").click()
    window.shows("Fixed.")
    assert file.read_bytes().decode() == f"\ufeff# typed meanwhile\n{FIXED}# typed before".replace("\n", "\r\n")
    window.expect(window.diff).to_have_count(0)
    window.expect(window.page.locator(".activitybar .badge:visible")).to_have_count(0)

    window.editor.click()
    window.page.keyboard.press("Control+z")
    window.expect(window.editor).to_contain_text(re.compile(r"meanwhile.*-\sdiscount#\styped\sbefore"))


def test_rejecting_creating_and_files_that_are_not_open(desk, window):
    file = desk.file("prices.py", PRICES)
    window.start()
    desk.server.script = [READ, EDIT, say("As you wish.")]
    window.page.keyboard.type("Fix it.\n")
    window.page.get_by_role("button", name="Reject Edit").click()
    window.shows("As you wish.")
    assert file.read_text() == PRICES

    window.prompt("Now do.", EDIT, call("write", file_path="new/é #1.txt", content="new\n"), say("Both done."))
    window.press("Accept")
    window.page.get_by_role("tab", name="é #1.txt (proposed by dsh)").wait_for()
    window.diff.click()
    window.page.keyboard.press("Control+Enter")
    window.shows("Both done.")
    assert (file.read_text(), (desk.workspace / "new/é #1.txt").read_text()) == (FIXED, "new\n")


def test_a_diff_does_not_take_the_keyboard_and_a_command_s_change_is_kept(desk, window):
    file, typing = desk.file("prices.py", PRICES), threading.Event()
    window.start("prices.py")
    window.prompt("Fix it.", lambda _: typing.wait(30) and READ, EDIT, say("Fixed."))
    window.type_at_end("# one")
    typing.set()
    window.diff.wait_for()
    window.page.keyboard.type(" two")
    window.press("Accept")
    window.shows("Fixed.")
    assert file.read_text() == FIXED + "# one two"

    window.chat.locator("#picker-mode").select_option("danger-full-access")
    append = call("bash", command="echo ' three' >> prices.py", description="Append")
    edit = call("edit", file_path="prices.py", old_string="total", new_string="due")
    window.prompt("Again.", append, READ, edit, say("Renamed."))
    window.shows("Renamed.")
    assert file.read_text() == FIXED.replace("total", "due") + "# one two three\n"
    window.expect(window.editor).to_contain_text(re.compile("due.*three"))


def test_the_selection_the_plan_and_the_look(desk, window):
    desk.file("prices.py", PRICES)
    window.start("prices.py")
    window.editor.click()
    for key in ("Control+End", "Shift+ArrowUp"):
        window.page.keyboard.press(key)
    window.expect(window.chat.locator("#context")).to_have_text("prices.py:3")
    todos = [
        {"content": "Fix the discount", "status": "in_progress"},
        {"content": "Run the tests", "status": "pending"},
    ]
    cause = say("`total` subtracts the discount as an **amount**, but it is a percentage.")
    window.prompt("Why is the total wrong?", READ, together(cause, call("todo_write", todos=todos), EDIT))
    window.diff.wait_for()
    assert 'prices.py\\" lines=\\"3-3\\">\\n    return sum(prices) - discount' in sent(desk)
    window.expect(window.chat.locator(".agent strong")).to_have_text("amount")
    window.expect(window.chat.locator("#plan li")).to_have_text(["Fix the discount", "Run the tests"])
    window.photograph("review")

    window.press("Stop")
    window.shows("Stopped.")
    window.expect(window.diff).to_have_count(0)
    window.chat.locator("#context").click()
    window.prompt("Alone.", say("Heard."))
    window.shows("Heard.")
    assert sent(desk).count("<attachment") == 1


def test_text_streams_and_never_becomes_html(desk, window):
    window.start()
    markup = f'<img src=x onerror="a()"> <b>b</b> ![i]({desk.server.url}/i) [c](command:dsh.new) [j](javascript:1)'
    held = threading.Event()
    window.prompt(markup, call("read", file_path="<i>a</i>"), stream(chunk(content=markup + " so far"), held))
    window.shows("so far")
    assert window.chat.locator("#thread").locator("img, b, i, a:not([href^=http])").count() == 0
    window.chat.locator("#prompt").press("Escape")
    window.shows("Stopped.")
    held.set()
    assert all(request.raw for request in desk.server.requests)


def test_commands_questions_pickers_and_errors(desk, window):
    window.start()
    window.chat.locator("#picker-model").select_option("deepseek-official/deepseek-v4-pro")
    run = call("bash", command="echo one\necho $((6 * 7))", description="Count")
    ask = call(
        "ask_user_question", questions=[{"question": "Which colour?", "options": [{"label": "red"}, {"label": "blue"}]}]
    )
    report = "## Result\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```python\nprint(42)\n```\n\n- one\n- two"
    window.prompt("Go.", run._replace(reasoning="Let me count."), ask, Reply(report))
    window.expect(window.chat.locator(".request")).to_contain_text("echo $((6 * 7))")
    window.press("Allow")
    window.chat.get_by_label("Your answer").wait_for()
    window.photograph("question")
    window.press("blue")
    window.shows("print(42)")
    assert desk.server.last.body["model"] == "deepseek-v4-pro"
    assert "42" in sent(desk) and "blue" in desk.server.last.body["messages"][-1]["content"]
    window.prompt("More.", failure(402, "Insufficient Balance"))
    window.shows("Insufficient Balance")
    window.chat.locator("#prompt").fill("/und")
    window.photograph("error")
    window.chat.locator("#prompt").press("Tab")
    window.expect(window.chat.locator("#prompt")).to_have_value("/undo ")


def test_a_conversation_outlives_a_new_session_and_a_crash(desk, window):
    window.start()
    window.prompt("First question.", say("First answer."))
    window.shows("First answer.")
    window.command("dsh: New Session")
    window.expect(window.chat.locator("#thread")).to_be_empty()
    window.prompt("Second question.", say("Second answer."))
    window.shows("Second answer.")
    window.command("dsh: Past Sessions")
    window.choose("First question.")
    window.expect(window.chat.locator("#thread > *")).to_have_text(["First question.", "First answer."])

    (dsh,) = [each for each in window.server.children(recursive=True) if "--profile" in each.cmdline()]
    dsh.kill()
    window.shows("dsh has ended")
    window.prompt("Still there?", say("Yes."))
    whole = ["First question.", "First answer.", "Still there?", "Yes."]
    window.expect(window.chat.locator("#thread > *")).to_have_text(whole)
    assert "First answer." in sent(desk)

    window.expect(window.chat.locator("#stop")).to_be_hidden()
    window.page.reload()
    window.expect(window.chat.locator("#thread > *")).to_have_text(whole)


@pytest.mark.parametrize("window", ["DEEPSEEK_API_KEY"], indirect=True)
def test_the_key_is_asked_for_and_is_in_no_file(desk, window):
    window.start()
    window.prompt("Hello.", say("Welcome."))
    window.expect(window.chat.locator("#prompt")).to_have_value("Hello.")
    window.press("Set API Key")
    window.choose("DeepSeek")
    window.page.locator(".quick-input-box input[type=password]").fill(f" {KEY} ")
    window.page.keyboard.press("Enter")
    window.chat.locator("#picker-mode").wait_for()
    window.press("Send")
    window.shows("Welcome.")
    assert desk.server.last.headers["authorization"] == f"Bearer {KEY}"
    assert not [path for path in desk.root.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    window.command("dsh: Forget API Keys")
    window.shows("forgotten")
    window.prompt("Again.")
    window.shows("no API key")


def test_a_dsh_that_cannot_start_says_why(desk, window):
    desk.patch("- id: no-such-row\n  disabled: true\n")
    window.start()
    window.shows("no-such-row")
    settings = desk.root / "user/.local/share/code-server/Machine/settings.json"
    settings.write_text(json.dumps({"dsh.command": str(desk.root / "gone")}))
    window.page.reload()
    window.shows("dsh setup vscode")
