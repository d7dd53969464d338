# mypy: ignore-errors
"""Harbor's own ACP agent, with dsh installed from a bundle.

Harbor loads a copy of this file in its own environment, so it imports nothing of dsh.
"""

import json
import os
import subprocess
from pathlib import Path

from harbor.agents.installed.acp import AcpAgent

ROOT = "/opt/dsh"
HOME = "dsh"  # under the agent's logs, which Harbor brings back
# Harbor installs this package unpinned, and its runner does not import with version 1.
RUNNER_SDK = "agent-client-protocol==0.12.1"


class DshAgent(AcpAgent):
    """Runs the dsh that `dsh eval` has bundled."""

    def __init__(self, *args, **kwargs):
        self._run = json.loads(Path(__file__).with_name("run.json").read_text("utf-8"))
        if kwargs.get("model_name") != self._run["model"]:
            raise ValueError(f"This run is for {self._run['model']}, not for {kwargs.get('model_name')}.")
        launch = {
            "cmd": f"{ROOT}/venv/bin/python",
            "args": ["-I", "-m", "dsh_acp", "--profile", "acp", "--patch", f"{ROOT}/patch.yml"],
            # Harbor selects only a model that the agent lists, and otherwise goes on with the default in silence.
            "env": {
                "DSH_MODEL": self._run["model"],
                "DSH_HOME": f"/logs/agent/{HOME}",
                "DSH_PERMISSION_MODE": "danger-full-access",  # the container is the sandbox
            },
        }
        entry = {"id": "dsh", "name": "dsh", "version": self._run["version"], "description": "dsh"}
        super().__init__(*args, registry_entry={**entry, "distribution": {"local": launch}}, **kwargs)

    async def install(self, environment):
        await super().install(environment)
        await environment.upload_file(Path(__file__).with_name("bundle.tar.gz"), "/installed-agent/dsh.tar.gz")
        uv = f"{self._UV_INSTALL_DIR}/uv --no-config --cache-dir /opt/harbor-acp-bootstrap-cache"
        runner = f"{self._RUNNER_VENV_PATH}/bin/python"
        script = f"""
            set -e
            {uv} pip install --python {runner} {RUNNER_SDK}
            mkdir -p {ROOT}
            tar --no-same-owner -xzf /installed-agent/dsh.tar.gz -C {ROOT}
            {uv} venv --python {runner} {ROOT}/venv
            {uv} pip install --compile-bytecode --python {ROOT}/venv/bin/python -r {ROOT}/requirements.txt
            for packages in {ROOT}/venv/lib/python*/site-packages; do echo {ROOT}/lib > "$packages/dsh.pth"; done
            chmod -R a+rX {ROOT} {self._RUNNER_VENV_PATH}
        """
        await self.exec_as_root(environment, command=script)

    async def configure(self, environment):
        await super().configure(environment)
        # The runner offers to read and write files as an editor does, but turns CRLF into LF. dsh then uses the disk.
        withdraw = r"s/\(read\|write\)_text_file=True/\1_text_file=False/"
        await self.exec_as_root(environment, command=f"sed -i '{withdraw}' {self._RUNNER_REMOTE_PATH}")

    def populate_context_post_run(self, context):
        """Harbor's trajectory lacks the tools' names and the tokens of each step, so dsh's own replaces it."""
        super().populate_context_post_run(context)
        try:
            session = json.loads(self._dsh("sessions", "list", "--json"))[-1]["id"]
            trajectory = self._dsh("sessions", "export", session, "--format", "atif")
        except (subprocess.CalledProcessError, IndexError) as error:
            self.logger.warning(f"dsh's session could not be exported: {error}")
            return
        (self.logs_dir / "trajectory.json").write_bytes(trajectory)
        totals = json.loads(trajectory)["final_metrics"]  # these are there after a timeout too
        context.n_input_tokens = totals["total_prompt_tokens"]
        context.n_output_tokens = totals["total_completion_tokens"]
        context.n_cache_tokens = totals["total_cached_tokens"]
        context.cost_usd = totals.get("total_cost_usd", context.cost_usd)

    def _dsh(self, *arguments):
        """Run this machine's dsh on a home that holds only the trial's logs: a task could have left a plugin."""
        home = Path(__file__).with_name("homes") / os.urandom(8).hex()
        home.mkdir(parents=True)
        (home / "sessions").symlink_to((self.logs_dir / HOME / "sessions").resolve())
        command = [self._run["python"], "-m", "dsh_acp", *arguments]
        return subprocess.run(
            command, env={**os.environ, "DSH_HOME": str(home)}, capture_output=True, check=True
        ).stdout
