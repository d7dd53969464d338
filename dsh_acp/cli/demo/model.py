"""The model of `dsh demo` where there is no key. Its replies are fixed; its last word depends on the real test run."""

from dsh_acp.agent.models import MODELS
from dsh_acp.kernel import Context, plugin
from dsh_acp.replay.script import Move, ScriptedModel, call, say, together
from dsh_acp.seams.llm import Reply, Request

RUN_TESTS = call("bash", command="python3 -B -m unittest", description="Run the tests")


def conclude(request: Request) -> Reply:
    if "\nOK" in next(message.text for message in reversed(request.messages) if message.role == "tool"):
        return say("`discounted` returned the discount, not the price after it (prices.py:3). The test passes now.")
    return say("The test does not pass yet.")


SCRIPT: list[Move] = [
    together(say("I will run the tests first."), RUN_TESTS),
    together(call("read", file_path="test_prices.py"), call("read", file_path="prices.py")),
    together(
        say("The function returns the discount itself, where the test wants what is left."),
        call("edit", file_path="prices.py", old_string="price * percent", new_string="price * (100 - percent)"),
    ),
    RUN_TESTS,
    conclude,
]


@plugin(inject=[MODELS])
def apply(ctx: Context) -> None:
    model = ScriptedModel(SCRIPT)
    model.fallback = say("The script has ended. For a real model, run `dsh web` in a project of yours.")
    ctx[MODELS].register(model)
