"""VS Code and its kin: the `dsh.*` settings, and our extension, which is built here from its source."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from dsh_acp.credentials import installer_environment
from dsh_acp.errors import DshError, UsageError
from dsh_acp.shipped import shipped
from dsh_acp.version import __version__

from .plan import Launch, Plan, Step, command_fault, config_home, edit_settings, setting, xdg

EXTENSION = f"dsh-acp.dsh@{__version__}"
MACOS = "/Applications/Visual Studio Code.app/Contents/Resources/app/bin/code"
FOLDERS = {"code": "Code", MACOS: "Code", "code-insiders": "Code - Insiders", "codium": "VSCodium", "code-server": ""}
PATIENCE = 600  # seconds for one run of npm or of the editor's command
NO_COMMAND = "The extension is not installed yet: put VS Code's `code` command on the PATH, and run this again."


def found() -> bool:
    return bool(_program()) or _settings().exists()


def fault() -> str:
    program = _program()
    if problem := command_fault(setting(_settings(), "dsh.command")):
        return problem
    return f"It lacks the extension {EXTENSION}." if program and not _installed(program) else ""


def plan(launch: Launch) -> Plan:
    values: dict[tuple[str, ...], object] = {
        ("dsh.command",): launch.command,
        ("dsh.args",): launch.args,
        **{("dsh.env", name): value for name, value in launch.env.items()},
    }
    edits, program = [edit_settings(_settings(), values)], _program()
    if not program:
        return Plan(edits, NO_COMMAND)
    install = Step(f"Build the extension with npm, and install it with `{program}`.", partial(_install, program))
    return Plan(edits, "In VS Code, open a folder and run `dsh: Open Chat`.", [] if _installed(program) else [install])


def _program() -> str | None:
    return next(filter(shutil.which, FOLDERS), None)


def _settings() -> Path:
    """A remote window takes the path of a program only from the settings of the remote machine."""
    program = _program() or "code"
    if program == "code-server":
        return xdg("XDG_DATA_HOME", ".local/share") / "code-server/Machine/settings.json"
    path = shutil.which(program) or ""
    if "/.vscode-server/" in path or ("WSL_DISTRO_NAME" in os.environ and path.startswith("/mnt/")):
        return Path.home() / ".vscode-server/data/Machine/settings.json"
    return config_home(on_macos="Library/Application Support") / FOLDERS[program] / "User/settings.json"


def _installed(program: str) -> bool:
    return EXTENSION in _run(program, "--list-extensions", "--show-versions").split()


def _install(program: str) -> None:
    if not shutil.which("npm"):
        raise UsageError("The extension is built with npm. Install Node.js 20 or later, and run this again.")
    with tempfile.TemporaryDirectory(prefix="dsh-vscode-") as scratch:
        folder = Path(scratch, "source")
        built = shutil.ignore_patterns("node_modules", "dist", "*.vsix")
        shutil.copytree(shipped("vscode"), folder, ignore=built)
        _run("npm", "run", "vsix", cwd=folder)
        _run(program, "--install-extension", str(folder / "dsh.vsix"), "--force")


def _run(*command: str, cwd: Path | None = None) -> str:
    name, env = " ".join(command), installer_environment()
    try:
        done = subprocess.run(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=PATIENCE
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DshError(f"`{name}` failed: {error}") from None
    if done.returncode:
        raise DshError(f"`{name}` failed:\n{(done.stdout + done.stderr)[-2000:].strip()}")
    return done.stdout
