import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

DSH = str(Path(sys.executable).with_name("dsh"))


def need(program):
    """The path of a program."""
    return shutil.which(program) or cannot_run(f"{program} is not installed")


def cannot_run(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
