import base64

import pytest

from dsh_acp.testing import call

GIF = base64.b64decode("R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs=")


def look(path):
    return call("read_image", file_path=path)


def test_the_type_comes_from_the_content_and_a_file_outside_asks(dsh):
    turn = dsh.start().play(look(dsh.file("a.png", GIF)), look(dsh.file("../b.gif", GIF)))
    assert dsh.model.requests[1].messages[-1].images == (("image/gif", base64.b64encode(GIF).decode()),)
    assert [each.paths for each in turn.approvals] == [(str(dsh.workspace.parent / "b.gif"),)]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "FS_NOT_FOUND"), ("a.svg", "not a PNG"), ("big", "cannot be decoded"), (".", "Cannot read")],
)
def test_what_is_no_image(dsh, name, cause):
    dsh.file("a.svg", "<svg/>"), dsh.file("big", GIF[:6] + bytes(4_000_000))
    (result,) = dsh.start().play(look(name)).data("tool/result")
    assert result["error"] and cause in result["text"]


def test_a_model_without_vision(dsh):
    dsh.model.info = dsh.model.info._replace(images=False)
    attached = {"type": "image", "mimeType": "image/gif", "data": base64.b64encode(GIF).decode()}
    turn = dsh.start().prompt([attached], look(dsh.file("a.gif", GIF)))
    assert turn.stop_reason == "end_turn" and turn.results[0].startswith("IMAGE_UNSUPPORTED")
    assert len(dsh.notices) == 1 and "scripted/model cannot see images" in dsh.notices[0]
