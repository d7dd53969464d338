import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

DSH = str(Path(sys.executable).with_name("dsh"))


def need(program):
    """The path of a program. Without it the test skips, or in CI fails."""
    if found := shutil.which(program):
        return found
    if os.environ.get("CI") == "true":
        pytest.fail(f"{program} must be installed in CI")
    pytest.skip(f"{program} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
