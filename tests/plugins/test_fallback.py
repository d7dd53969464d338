import pytest

from dsh_acp.errors import DshError
from dsh_acp.seams.llm import LlmError
from dsh_acp.testing import call, say

BUSY = LlmError("The server is busy.", "transient")
PATCH = """
- {id: llm-retry, config: {maxRetries: 0}}
- {id: llm-fallback, config: {models: [nobody/model, scripted/spare, scripted/last]}}
"""


def asked(dsh):
    return [request.model for request in dsh.model.requests]


@pytest.mark.parametrize("error", [BUSY, LlmError("No credit.", status=429)])
def test_a_spare_has_the_rest_of_the_turn(dsh, error):
    dsh.patch(PATCH)
    conversation = dsh.start()
    turn = conversation.play(error, call("glob", pattern="*"), say("Found."))
    assert [reply["model"] for reply in turn.data("assistant/message")] == ["scripted/spare"] * 2
    assert "nobody/model cannot be used" in dsh.notices[0] and "scripted/spare takes over" in dsh.notices[1]
    conversation.play()
    assert asked(dsh) == ["model", "spare", "spare", "model"]


def test_each_spare_is_tried_once(dsh):
    dsh.patch(PATCH)
    conversation = dsh.start()
    with pytest.raises(DshError, match="busy"):
        conversation.play(*[BUSY] * 9)
    assert (asked(dsh), conversation.agent.model) == (["model", "spare", "last"], "scripted/model")


def test_a_wrong_key_is_not_covered_up(dsh):
    dsh.patch(PATCH)
    with pytest.raises(DshError, match="Wrong key"):
        dsh.start().play(LlmError("Wrong key.", status=401))
    assert asked(dsh) == ["model"]


def test_a_spare_without_its_provider_is_refused_at_the_start(dsh):
    dsh.patch("- {id: llm-fallback, config: {models: [gpt-5]}}")
    with pytest.raises(DshError, match="provider/model"):
        dsh.start()
