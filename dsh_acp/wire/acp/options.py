"""An agent's settings as an editor's pickers, and its usage."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.models import MODELS
from dsh_acp.agent.modes import MODES, find_mode
from dsh_acp.errors import UsageError
from dsh_acp.seams.llm import ModelInfo
from dsh_acp.session.folds import Totals
from dsh_acp.session.history import History
from dsh_acp.text.encoding import Json

DEFAULT_EFFORT = "default"


def session_state(agent: Agent) -> Json:
    modes = [{"id": mode.id, "name": mode.name, "description": mode.description} for mode in MODES.values()]
    return {"modes": {"currentModeId": agent.mode.id, "availableModes": modes}, "configOptions": config_options(agent)}


def config_options(agent: Agent) -> list[Json]:
    ready = [provider for provider in agent.ctx[MODELS].all() if provider.missing_key() is None]
    models = dict.fromkeys([*(f"{each.name}/{name}" for each in ready for name in each.models()), agent.model])
    modes = [{"value": mode.id, "name": mode.name, "description": mode.description} for mode in MODES.values()]
    options = [
        _picker("mode", "Mode", "mode", agent.mode.id, modes),
        _picker("model", "Model", "model", agent.model, _named(models)),
    ]
    if efforts := _info(agent, agent.model).efforts:
        effort = agent.settings["effort"] if agent.settings.get("effort") in efforts else DEFAULT_EFFORT
        options.append(_picker("effort", "Reasoning", "thought_level", effort, _named([DEFAULT_EFFORT, *efforts])))
    return options


def set_option(agent: Agent, option: str, value: str) -> None:
    models = agent.ctx[MODELS]
    match option:
        case "mode":
            agent.configure(mode=find_mode(value).id)
        case "model":
            models.require_key(value)
            agent.configure(model=value)
            models.remember(value)
        case "effort":
            if value not in (levels := [DEFAULT_EFFORT, *_info(agent, agent.model).efforts]):
                raise UsageError(f"{agent.model} has no reasoning level {value!r}. It has: {', '.join(levels)}.")
            agent.configure(effort=value)
        case _:
            raise UsageError(f"There is no option {option!r}. The options are: mode, model, effort.")


def usage_update(agent: Agent) -> Json:
    used, size = agent.session.fold(History).tokens, _info(agent, agent.model).context_window
    update: Json = {"sessionUpdate": "usage_update", "used": used, "size": size}
    costs: dict[str, float] = {}
    for model, tokens in agent.session.fold(Totals).by_model.items():
        if price := _info(agent, model).price:
            fresh = tokens["input"] - tokens["cached"]
            cost = fresh * price.input + tokens["cached"] * price.cached + tokens["output"] * price.output
            costs[price.currency] = costs.get(price.currency, 0) + cost / 1e6
    if len(costs) == 1:  # ACP has room for one currency
        currency, amount = costs.popitem()
        update["cost"] = {"amount": round(amount, 6), "currency": currency}
    return update


def _info(agent: Agent, model: str) -> ModelInfo:
    with suppress(UsageError):  # its provider may have been unloaded
        return agent.ctx[MODELS].resolve(model)[1]
    return ModelInfo(model)


def _named(values: Iterable[str]) -> list[Json]:
    return [{"value": value, "name": value} for value in values]


def _picker(id: str, name: str, category: str, current: str, options: list[Json]) -> Json:
    return {"id": id, "name": name, "category": category, "type": "select", "currentValue": current, "options": options}
