import base64
import contextlib
import io
import random

import PIL.Image
import pytest

from dsh_acp.errors import DshError
from dsh_acp.seams.llm import LlmError
from dsh_acp.testing import call, say


def encoded(picture):
    data = io.BytesIO()
    picture.save(data, "png")
    return data.getvalue()


def block(height, mime="image/png"):
    data = encoded(PIL.Image.new("RGB", (8, height)))
    return {"type": "image", "mimeType": mime, "data": base64.b64encode(data).decode()}


def images(request):
    return [image for message in request.messages for image in message.images]


def heights(request):
    return [PIL.Image.open(io.BytesIO(base64.b64decode(image.data))).height for image in images(request)]


def refusing(wrong, words, kind="unfit_image"):
    def answer(request):
        if wrong(request):
            raise LlmError(words.format(len(request.messages)), kind, status=400)
        return say("Fine.")

    return answer


@pytest.mark.parametrize(
    ("wrong", "words", "left"),
    [
        (lambda sizes: max(sizes) > 8000, "exceed max allowed size: 8000 pixels", [10, 8000, 3000, 20]),
        (lambda sizes: max(sizes) > 2000, "for many-image requests: 2000 pixels", [10, 2000, 2000, 20]),
        (lambda sizes: max(sizes) > 2500, "The image is too large", [10, 2000, 2000, 20]),
    ],
)
def test_only_the_images_to_blame_are_scaled_also_after_a_reload(dsh, wrong, words, left):
    dsh.model.fallback = refusing(lambda request: wrong(heights(request)), words)
    chat = dsh.start()
    chat.prompt([block(height) for height in (10, 9000, 3000, 20)])
    dsh.start(session=chat.id).prompt("More.", say("Fine."))
    assert heights(dsh.model.requests[-1]) == left and "takes no images" not in str(dsh.notices)


def test_of_too_many_images_the_newer_stay(dsh):
    dsh.model.fallback = refusing(lambda request: len(images(request)) > 3, "Too many images")
    dsh.start().prompt([block(height) for height in (1, 2, 3, 4)])
    assert heights(dsh.model.requests[-1]) == [3, 4]


def test_a_broken_image_is_left_out_and_a_wrong_type_is_corrected(dsh):
    def wrong(request):
        return any(image.data == "AAAA" or image.mime_type != "image/png" for image in images(request))

    dsh.model.fallback = refusing(wrong, "Could not process image")
    dsh.start().prompt([block(1), block(2) | {"data": "AAAA"}, block(3, "image/jpeg")])
    assert heights(dsh.model.requests[-1]) == [1, 3]


def test_a_large_file_is_scaled_when_it_is_read(dsh):
    noise = PIL.Image.frombytes("RGB", (600, 2400), random.Random(1).randbytes(600 * 2400 * 3))
    dsh.file("photo.png", encoded(noise))
    turn = dsh.start().play(call("read_image", file_path="photo.png"))
    assert "scaled" in turn.results[0] and heights(dsh.model.requests[-1]) == [2000]


@pytest.mark.parametrize("kind", ["fatal", "rejected"])
def test_an_old_result_that_the_server_starts_to_refuse_does_not_end_the_conversation(dsh, kind):
    dsh.file("a.txt", "odd-text\n")
    chat = dsh.start()
    chat.prompt("first-question", call("read", file_path="a.txt"))
    dsh.model.fallback = refusing(lambda request: "odd-text" in str(request.messages), "No (req_{}).", kind)
    with contextlib.suppress(DshError):
        chat.play()
    assert chat.play().text == "Fine."
    assert "first-question" in str(dsh.model.requests[-1].messages)
