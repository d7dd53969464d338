import base64
import io

import PIL.Image
import pytest

from dsh_acp import UsageError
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


def attached(data):
    return [{"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "word " * 2_000_000, "too large for"),
        (lambda: attached(bytes(51 * 2**20)), "at most 50 MB"),
        (lambda: attached(bytes(4_000_000)), "cannot be decoded"),
    ],
)
def test_a_prompt_that_no_model_takes_is_refused_before_it_is_logged(dsh, make, cause):
    talk = dsh.start()
    logged = len(talk.agent.session.entries)
    with pytest.raises(UsageError, match=cause):
        talk.prompt(make())
    assert len(talk.agent.session.entries) == logged and talk.play().text == "Done."


def test_a_large_image_in_a_prompt_is_scaled_before_it_is_logged(dsh):
    PIL.Image.new("RGB", (3000, 1500), "red").save(png := io.BytesIO(), "png", compress_level=0)
    talk = dsh.start()
    talk.prompt(attached(png.getvalue()))
    (image,) = (image for message in dsh.model.requests[0].messages for image in message.images)
    assert PIL.Image.open(io.BytesIO(base64.b64decode(image.data))).size == (2000, 1000)
    assert len(str(list(talk.agent.session.entries))) < 200_000
