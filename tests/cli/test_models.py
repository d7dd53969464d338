import json

from support.model_server import document, failure


def listed(desk, *arguments):
    return {row["id"]: row for row in json.loads(desk.run("models", "--json", *arguments).stdout)}


def test_models_with_a_key_come_first_and_the_servers_list_counts(desk):
    desk.server.listing = document({"data": [{"id": "home-made", "max_model_len": 4096}]})
    rows = listed(desk)
    assert next(iter(rows)) == "deepseek-official/deepseek-flash"
    assert [rows["openai/home-made"][key] for key in ("contextWindow", "price", "ready")] == [4096, None, True]
    haiku = rows["anthropic/claude-haiku-4-5"]
    assert (haiku["price"], haiku["ready"]) == ({"input": 1, "output": 5, "cached": 0.1}, False)


def test_the_table_is_short_and_survives_a_server_that_is_down(desk):
    desk.server.listing = failure(500, "Down")
    done = desk.run("models")
    assert done.returncode == 0 and "may be out of date" in done.stderr and len(done.stdout.splitlines()) < 60


def test_words_narrow_the_list_and_offline_asks_nobody(desk):
    assert set(listed(desk, "--offline", "ANTHROPIC/", "haiku-5-5")) == {"anthropic/claude-haiku-5-5"}
    assert listed(desk, "--offline", "anthropic/claude-opus-9")["anthropic/claude-opus-9"]["contextWindow"] == 10**6
    assert listed(desk, "--offline", "gpt-6-sol")["openai/gpt-6-sol"]["contextWindow"] == 922_000
    assert desk.server.gets == []


def test_a_users_row_takes_a_presets_name(desk):
    config = {"provider": "openrouter", "baseURL": desk.server.url, "models": ["mine"]}
    desk.patch(json.dumps([{"insert": [{"id": "mine", "name": "dsh_providers.llm.openai", "config": config}]}]))
    assert list(listed(desk, "openrouter/")) == ["openrouter/mine"]


def test_the_picker_offers_only_providers_with_a_key_and_the_model_in_use(desk):
    desk.env |= {"GROQ_API_KEY": "key", "GROQ_BASE_URL": desk.server.url, "DSH_MODEL": "groq/unlisted"}
    opened = desk.open().request("session/new", cwd=str(desk.workspace), mcpServers=[])
    picker = next(option for option in opened["configOptions"] if option["id"] == "model")
    values = [option["value"] for option in picker["options"]]
    assert {value.partition("/")[0] for value in values} == {"deepseek-official", "groq"} and "groq/unlisted" in values
