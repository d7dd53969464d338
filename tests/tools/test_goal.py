from dsh_acp.testing import call, say

ENABLED = "- {id: tool-goal, disabled: false}"


def test_a_goal_gets_rounds_until_it_is_met(dsh):
    dsh.patch(ENABLED)
    moves = call("create_goal", objective="all-green"), say("One."), say("Two."), call("update_goal", status="complete")
    turn = dsh.start().play(*moves)
    assert turn.text == "One.Two.Done." and '"rounds":2' in turn.results[-1]
    assert "all-green" in dsh.model.requests[2].messages[-1].text


def test_the_budget_is_bounded_and_holds_across_a_restart(dsh):
    dsh.patch("- {id: tool-goal, disabled: false, config: {maxRounds: 3}}\n- {id: agent-loop, config: {maxSteps: 3}}")
    talk = dsh.start()
    assert talk.play(call("create_goal", objective="never", max_rounds=99)).stop_reason == "max_turn_requests"
    dsh.stop()
    turn = dsh.start(session=talk.id).play()
    assert (turn.stop_reason, turn.text) == ("end_turn", "Done.Done.") and "its 3 rounds" in dsh.notices[0]
