import os

import pytest

from dsh_acp.agent.tools import TOOLS, tool
from dsh_acp.kernel import plugin
from dsh_acp.testing import call

TEXT = "".join(f"行 {n}.\n" for n in range(30_000))


@tool(kind="read")
async def chatty() -> str:
    return TEXT


@pytest.fixture
def spill(dsh):
    return lambda: dsh.start(plugin(inject=[TOOLS])(lambda ctx: ctx[TOOLS].register(chatty)))


def test_a_long_result_keeps_its_ends_and_the_whole_can_be_read_unasked(dsh, spill):
    talk = spill()
    (result,) = talk.play(call("chatty")).results
    (file,) = (dsh.home / "spill").iterdir()
    assert len(result.encode()) < 51_000 and result.startswith("行 0.") and result.endswith("行 29999.\n")
    assert str(file) in result and file.read_text() == TEXT and file.stat().st_mode & 0o077 == 0
    turn = talk.play(call("read", file_path=file, offset=15_001, limit=1), call("grep", pattern="15000", path=file))
    assert turn.approvals == [] and all("行 15000." in each for each in turn.results)


def test_files_are_capped_and_expire(dsh, spill):
    dsh.patch("- {id: spill-policy, config: {maxFileBytes: 1001, maxTotalBytes: 2500}}")
    (dsh.home / "spill").mkdir()
    (old := dsh.home / "spill/old.txt").touch()
    os.utime(old, (0, 0))
    results = spill().play(*[call("chatty")] * 6).results
    files = list((dsh.home / "spill").iterdir())
    assert "Only the first 1,001 bytes" in results[0]
    assert old not in files and len(files) == 3 and all(TEXT.startswith(file.read_text()) for file in files)


def test_a_folder_that_cannot_be_written_costs_only_the_middle(dsh, spill):
    (dsh.home / "spill").touch()
    (result,) = spill().play(call("chatty")).results
    assert "could not be kept" in result and result.endswith("行 29999.\n")
