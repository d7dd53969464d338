"""A real sshd on loopback, with a client config of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .commands import eventually
from .programs import cannot_run, free_port, need

SWAP = [{"id": "fs-local", "disabled": True}, {"id": "subprocess-local", "disabled": True}]


@cache
def oldest_python():
    """The oldest that a host may have, where it is installed. A version manager's shim may lead to none."""
    for folder in os.get_exec_path():
        if python := shutil.which("python3.9", path=folder):
            found = subprocess.run([python, "-c", "import sys; print(sys.executable)"], capture_output=True, text=True)
            if found.returncode == 0:
                return found.stdout.strip()
    return sys.executable


def new_key(path):
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


class Sshd:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.host_key = new_key(folder / "host")
        new_key(folder / "user")
        # The login scripts of whoever runs the tests stay out of it. This one talks, as many do.
        (folder / ".bashrc").write_text("printf 'Welcome!\\n[0, null'; echo Mind the gap >&2\n")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "PidFile none\nStrictModes no\nPasswordAuthentication no\nPermitUserRC no\n"
            f'SetEnv HOME={folder} "PATH={path}" HOST_TOKEN=marked\n'
        )

    def client_config(self, folder, host_key=None, port=None, more=""):
        """A file for `ssh -F`, which knows this server as devbox."""
        host_key = self.host_key if host_key is None else host_key
        (folder / "known_hosts").write_text(host_key and f"devbox {host_key}")
        (folder / "ssh_config").write_text(
            f"{more}\nHostName 127.0.0.1\nPort {port or self.port}\nHostKeyAlias devbox\nIdentityAgent none\n"
            f"IdentityFile {self.folder}/user\nUserKnownHostsFile {folder}/known_hosts\nGlobalKnownHostsFile none\n"
        )
        return str(folder / "ssh_config")

    def rows(self, folder, client=None, **config):
        python = oldest_python()
        config = {"host": "devbox", "args": ["-F", client or self.client_config(folder)], "python": python, **config}
        return [*SWAP, {"id": "ssh", "disabled": False, "config": config}]

    def patch(self, folder, client=None, **config):
        return json.dumps(self.rows(folder, client, **config))

    def listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def running_sshd(folder):
    server = Sshd(folder)
    command = [need("sshd"), "-f", folder / "sshd_config"]
    if (check := subprocess.run([*command, "-t"], capture_output=True, text=True)).returncode:
        cannot_run(f"sshd cannot start: {check.stderr}")
    with subprocess.Popen([*command, "-D", "-E", folder / "log"]) as process:
        try:
            eventually(server.listening)
            yield server
        finally:
            process.terminate()
