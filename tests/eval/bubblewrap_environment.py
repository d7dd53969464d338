"""A back end for Harbor that needs no Docker: each trial gets a root of its own in bubblewrap, on this machine's /usr.

Harbor loads it in its own environment. What its installer would fetch from the web is there already: uv, Python, and
a runner whose SDK is the newest, as an unpinned install leaves it.
"""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

TRUST = ("SSL_CERT_FILE", "SSL_CERT_DIR", "UV_DEFAULT_INDEX")


class Bubblewrap(BaseEnvironment):
    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self._root = Path(tempfile.mkdtemp(prefix="trial-"))
        for folder in ("logs/agent", "logs/verifier", "logs/artifacts", "tmp", "root", "opt/harbor-acp-python"):
            (self._root / folder).mkdir(parents=True)
        await self.upload_dir(self.environment_dir / "app", "/app")
        await self.upload_file(shutil.which("uv"), "/opt/harbor-acp-tools/uv")
        await self.upload_file(shutil.which("true"), "/opt/harbor-acp-tools/apt-get")
        runner = "/opt/harbor-acp-venv"
        done = await self.exec(
            f"uv venv -p {sys._base_executable} {runner} && uv pip install -p {runner} agent-client-protocol"
        )
        assert done.return_code == 0, done.stderr

    async def stop(self, delete):
        shutil.rmtree(self._root)

    def _inside(self, path):
        return self._root / str(path).lstrip("/")

    async def upload_file(self, source_path, target_path):
        self._inside(target_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source_path, self._inside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._inside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._inside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._inside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        shared = ["/usr", "/etc", "/bin", "/lib", "/lib64", sys.base_prefix]
        mounts = [word for path in shared for word in ("--ro-bind-try", path, path)]
        isolation = ["--bind", self._root, "/", *mounts, "--dev", "/dev", "--proc", "/proc", "--chdir", cwd or "/app"]
        inherited = {name: os.environ[name] for name in TRUST if name in os.environ}
        variables = {**inherited, "PATH": "/opt/harbor-acp-tools:/usr/bin:/bin", "HOME": "/root"}
        process = await asyncio.create_subprocess_exec(
            *[shutil.which("bwrap"), "--die-with-parent", *isolation, "bash", "-c", command],
            env=variables | (self._merge_env(env) or {}),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)
