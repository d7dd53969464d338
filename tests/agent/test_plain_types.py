"""The quick way to describe and check plain parameters must agree with pydantic's."""

from dsh_acp.agent import parameters
from dsh_acp.agent.tools import TOOLS
from dsh_acp.kernel.plain import NotPlain


def test_each_shipped_tool_has_the_schema_that_pydantic_would_give_it(dsh, monkeypatch):
    tools = dsh.start().agent.ctx[TOOLS].all()
    quick = {tool.name: tool.parameters.schema for tool in tools}

    def not_plain(hint):
        raise NotPlain

    monkeypatch.setattr(parameters, "plain_schema", not_plain)
    for tool in tools:
        monkeypatch.delitem(vars(tool.parameters), "schema")
        monkeypatch.delitem(vars(tool.parameters), "_plain", raising=False)
    assert len(quick) > 10
    assert {tool.name: tool.parameters.schema for tool in tools} == quick
