"""A world that is away for one call, whichever it is, leaves nothing unseen and nothing unchecked."""

import itertools
from contextlib import suppress

import pytest

from dsh_acp.errors import Unreachable
from dsh_acp.seams.fs import FS
from dsh_acp.testing import call


@pytest.fixture
def outages(dsh, monkeypatch):
    """Gives new conversations: in the first the first call for a file fails, in the next the second, and so on."""
    fs, calls_to_go = dsh.ctx.get(FS), -1

    def flaky(method):
        async def attempt(*arguments):
            nonlocal calls_to_go
            calls_to_go -= 1
            if calls_to_go == 0:
                raise Unreachable("The host is away.")
            return await method(*arguments)

        return attempt

    for name in ("resolve", "stat", "read", "list"):
        monkeypatch.setattr(fs, name, flaky(getattr(fs, name)))

    def conversations(*moves):
        nonlocal calls_to_go
        for failing in itertools.count(1):
            calls_to_go, chat = failing, None
            with suppress(Unreachable):
                chat = dsh.start(mode="workspace-write")
                chat.play(*moves)
            if calls_to_go > 0:
                assert failing > 1
                return
            if chat:
                yield chat

    return conversations


def seen_by_the_model(dsh, chat):
    chat.play()
    return "\n".join(each.text for each in dsh.model.requests[-1].messages)


def test_the_instructions_of_a_touched_folder_still_arrive(dsh, outages):
    dsh.file("sub/AGENTS.md", "Use tabs.")
    dsh.file("sub/a.txt", "alpha")
    for chat in outages(call("read", file_path="sub/a.txt")):
        seen = seen_by_the_model(dsh, chat)
        assert "alpha" not in seen or "Use tabs." in seen


def test_a_skill_is_not_taken_for_broken(dsh, outages):
    dsh.file(".agents/skills/ship/SKILL.md", "---\ndescription: Ships it\n---\nPush twice.")
    for chat in outages():
        assert "Ships it" in seen_by_the_model(dsh, chat)


@pytest.mark.parametrize("move", [call("read", file_path="deploy"), call("grep", pattern="hidden")])
def test_a_private_key_is_not_read_unasked(dsh, outages, move):
    dsh.user.decision = "rejected"
    dsh.file("deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\nhidden-material\n")
    for chat in outages(move):
        assert "hidden-material" not in seen_by_the_model(dsh, chat)
