import subprocess

import pytest

from support.programs import need

FINISH = """
local ok, failure = xpcall(function() %s end, debug.traceback)
io.stderr:write(ok and "" or failure)
vim.cmd(ok and "qall!" or "cquit!")
"""


@pytest.fixture
def nvim(desk):
    """Runs Lua in headless Neovim, after `dsh setup nvim`. An error in the Lua fails the test."""
    program = need("nvim")
    assert desk.run("setup", "nvim").returncode == 0
    env = {name: value for name, value in desk.env.items() if name != "DSH_HOME"}  # the adapter must name it

    def run(lua, *files, **variables):
        (desk.root / "test.lua").write_text(FINISH % lua)
        command = [program, "--headless", "-n", *files, "-c", "lua vim.schedule(loadfile('../test.lua'))"]
        done = subprocess.run(
            command, env=env | variables, cwd=desk.workspace, input="", capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run
