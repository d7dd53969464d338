"""The conformance suite of the execution world: each test that takes `world` runs on both."""

import json

import pytest


@pytest.fixture(params=["local", "ssh"])
def world(request, dsh):
    """The rows of the world, which `dsh` is patched with."""
    rows = request.getfixturevalue("sshd").rows(dsh.home) if request.param == "ssh" else []
    dsh.patch(json.dumps(rows))
    return rows
