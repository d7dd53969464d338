"""The quick way to describe and check plain parameters must agree with pydantic's."""

import json

import pytest

from dsh_acp.agent import parameters
from dsh_acp.agent.tools import TOOLS
from dsh_acp.kernel import ShapeError
from dsh_acp.kernel.plain import NotPlain
from dsh_tools.ask_user import ask_user_question


def not_plain(hint):
    raise NotPlain


def test_each_shipped_tool_has_the_schema_that_pydantic_would_give_it(dsh, monkeypatch):
    tools = dsh.start().agent.ctx[TOOLS].all()
    quick = {tool.name: tool.parameters.schema for tool in tools}
    monkeypatch.setattr(parameters, "plain_schema", not_plain)
    for tool in tools:
        monkeypatch.delitem(vars(tool.parameters), "schema")
        monkeypatch.delitem(vars(tool.parameters), "_plain", raising=False)
    assert len(quick) > 10
    assert {tool.name: tool.parameters.schema for tool in tools} == quick


@pytest.mark.parametrize(
    "question",
    [
        {"question": "Which?"},
        {"question": "Which?", "id": 1, "options": [{"label": "A"}, {"label": "B", "description": "b", "more": None}]},
        {"question": "Which?", "options": None},
        {"question": "Which?", "options": [{"description": "It has no label."}]},
        {"question": 5},
        ["question"],
    ],
)
def test_objects_in_arguments_are_built_as_pydantic_would(question, monkeypatch):
    def outcome():
        try:
            values = parameters.Parameters(ask_user_question.function, None).parse({"questions": [question]})
        except ShapeError as error:
            return str(error)
        return json.dumps(values, default=lambda record: [type(record).__name__, vars(record)], sort_keys=True)

    quick = outcome()
    monkeypatch.setattr(parameters, "plain_schema", not_plain)
    assert outcome() == quick
