import os

import pytest

from dsh_acp.seams.fs import FS


@pytest.fixture
def fs(dsh, world):
    """Calls a method, on a path in the workspace."""
    files = dsh.ctx.get(FS)
    return lambda method, name, *more: dsh.run(lambda: getattr(files, method)(str(dsh.workspace / name), *more))


@pytest.mark.parametrize("name", ["plain", "a b/é😀", "-rf $(x) 'q' \"\n*", "\udcff"])
def test_bytes_come_back_as_they_were_written(dsh, fs, name):
    data = os.urandom(3_000_000) + b"\r\n\0"
    fs("make_folders", f"x/{name}/..")
    fs("write", name := f"x/{name}.bin", data)
    assert (dsh.workspace / name).read_bytes() == fs("read", name) == data
    assert (fs("read", name, 5, 3), fs("read", name, len(data) + 1)) == (data[5:8], b"")
    assert fs("stat", name) == ("file", len(data), (dsh.workspace / name).stat().st_mtime)
    fs("remove", name)
    assert fs("stat", name) is None


def test_a_write_keeps_links_and_permission_bits(dsh, fs):
    script, twin = dsh.file("run.sh", "old"), dsh.file("twin", "old and long")
    script.chmod(0o751)
    (dsh.workspace / "soft").symlink_to("run.sh")
    (dsh.workspace / "hard").hardlink_to(twin)
    fs("write", "soft", b"new")
    fs("write", "hard", b"new")
    assert (script.read_text(), script.stat().st_mode & 0o777, twin.read_text()) == ("new", 0o751, "new")
    assert fs("list", ".") == ["hard", "run.sh", "soft", "twin"]


def test_links_are_followed_and_folders_marked(dsh, fs):
    dsh.file("real/a", "")
    (dsh.workspace / "link").symlink_to("real")
    (dsh.workspace / "loop").symlink_to("loop")
    os.mkfifo(dsh.workspace / "pipe")
    assert fs("resolve", "link/new/file") == str(dsh.workspace / "real/new/file")
    assert fs("list", ".") == ["link/", "loop", "pipe", "real/"]
    assert [fs("stat", "link").kind, fs("stat", "pipe").kind, fs("stat", "real/a/b")] == ["directory", "other", None]


def test_failures_are_those_of_the_local_calls(dsh, fs):
    dsh.file("folder/a", "")
    os.mkfifo(dsh.workspace / "pipe")
    for error, message, *arguments in [
        (FileNotFoundError, "No such file.*none", "read", "none"),
        (FileNotFoundError, "No such file", "write", "none/a", b""),
        (FileNotFoundError, "No such file", "remove", "none"),
        (IsADirectoryError, "directory", "read", "folder"),
        (NotADirectoryError, "directory", "list", "folder/a"),
        (FileExistsError, "exists", "make_folders", "folder/a"),
        (OSError, "Not a regular file", "read", "pipe"),
        (ValueError, "null", "stat", "a\0"),
    ]:
        with pytest.raises(error, match=message):
            fs(*arguments)
