import pytest

from dsh_acp.errors import UsageError
from dsh_acp.profiles.profile import Profile
from dsh_acp.testing import call

LIMIT = "- id: tool-fs\n  config:\n    readLimit: 7\n"


def rows(home, name="acp", patches=()):
    return {row.id: row for row in Profile(name, home, patches).compose()}


@pytest.mark.parametrize(
    "saved",
    [
        LIMIT.encode("utf-8-sig"),
        LIMIT.encode("utf-16"),
        LIMIT.replace("\n", " \r\n").encode(),
        f"---\n\n{LIMIT}-\n".encode(),
    ],
)
def test_a_patch_as_people_save_it(tmp_path, saved):
    (tmp_path / "cordis.patch.yml").write_bytes(saved)
    assert rows(tmp_path)["tool-fs"].config == {"readLimit": 7}


BOMB = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("patch", "named"),
    [
        (b"- {id: Tool-FS, disabled: true}", "Did you mean tool-fs"),
        (b"- {id: tool-fs, disabled: 'no'}", "true or false"),
        (b"- {id: tool-fs, config: [1]}", "mapping"),
        (b"- id: tool-fs\n  disabled: true\n  id: tool-bash\n", "line 3: the key 'id' is given twice"),
        (b"- id: tool-fs\n\tdisabled: true\n", "line 2"),
        (b"# caf\xe9\n[]", "not UTF-8"),
        ("- id:\xa0tool-fs\n  disabled: true".encode(), "no-break spaces"),
        (b"- id: \x1b", "control character U.001B"),
        (b"[]\n---\n[]", "single document"),
        (b"id: tool-fs", "a list of rows"),
        (b"- insert: [{id: tool-fs, name: x}]", "has this id already"),
        (b"- insert: [{id: mine}]", "needs a name"),
        (b"- {insert: [], id: x}", "stands alone"),
        pytest.param(b"[" * 5000, "nested too deeply", id="deep"),
        pytest.param(BOMB.encode(), "more than 200,000 values", id="bomb"),
    ],
)
def test_a_bad_patch_names_its_file_and_the_cause(tmp_path, patch, named):
    (tmp_path / "cordis.patch.yml").write_bytes(patch)
    with pytest.raises(UsageError, match=f"cordis.patch.yml.*{named}"):
        rows(tmp_path)


def test_layers_apply_in_order_and_replace_the_whole_config(tmp_path):
    (tmp_path / "profiles/mine").mkdir(parents=True)
    (tmp_path / "profiles/mine/profile.yml").write_text("bundles: [acp]")
    (tmp_path / "profiles/mine/cordis.patch.yml").write_text("- {id: permission, config: {allow: [a]}, disabled: true}")
    (tmp_path / "cordis.patch.yml").write_text("- {id: permission, config: {deny: [b]}}")
    (tmp_path / "last.yml").write_text("- {id: permission, disabled: false}")
    row = rows(tmp_path, "mine", [tmp_path / "last.yml"])["permission"]
    assert (row.config, row.disabled) == ({"deny": ["b"]}, False)


def test_secrets_are_masked(tmp_path):
    (tmp_path / "cordis.patch.yml").write_text("""
- id: tool-fs
  config: {apiKey: s3cret, apiKeyEnv: MY_KEY, maxTokens: 5, url: "postgres://me:s3cret@db/x?password=s3cret",
           servers: [{env: {A: s3cret}, headers: {B: s3cret}, command: run}]}
""")
    shown = rows(tmp_path)["tool-fs"].shown()["config"]
    assert "s3cret" not in str(shown)
    assert (shown["apiKeyEnv"], shown["maxTokens"], shown["servers"][0]["command"]) == ("MY_KEY", 5, "run")


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("x = 1\nraise OSError('no luck')", r"OSError: no luck \(line 2\)"),
        ("def apply(:", "SyntaxError"),
        ("def apply(ctx): pass", "@plugin"),
        ("from dsh_acp import *\n@plugin()\ndef apply(ctx):\n    ctx[TOOLS]", r"does not inject it \(line 4\)"),
        ("from dsh_acp import *\n@plugin(inject=[Key('moon')])\ndef apply(ctx): pass", "service moon, which no row"),
    ],
)
def test_a_broken_plugin_stops_the_start(dsh, source, named):
    (dsh.home / "my plugin.py").write_text(source)
    dsh.patch("- insert: [{id: mine, name: ./my plugin.py}]")
    with pytest.raises(UsageError, match=f"cordis.patch.yml: row mine: .*{named}"):
        dsh.start()


@pytest.mark.parametrize("row", ["agent-loop", "session-persistence-jsonl", "fs-local"])
def test_disabling_a_needed_row_names_it(dsh, row):
    dsh.patch(f"- {{id: {row}, disabled: true}}")
    with pytest.raises(UsageError, match=f"disables the row {row}"):
        dsh.start()


def test_the_manuals_first_plugin(dsh, pytestconfig):
    dsh.patch(f"- insert: [{{id: word-count, name: '{pytestconfig.rootpath}/docs/examples/word_count.py'}}]")
    turn = dsh.start().play(call("word_count", text="one two three"))
    assert (turn.results, turn.approvals) == (["3"], [])
