"""Copies what dsh needs from genai-prices to one JSON file for each provider. It runs as a process of its own."""

from __future__ import annotations

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ConditionalPrice, ModelInfo, StartDateConstraint, TieredPrices, TimeOfDateConstraint

RATES = {"input": "input_mtok", "output": "output_mtok", "cached": "cache_read_mtok", "write": "cache_write_mtok"}


def export(folder: Path) -> None:
    providers = {provider.id: provider for provider in get_snapshot().providers}
    for provider in providers.values():
        models = [_model(model) for model in provider.models]
        for other in provider.fallback_model_providers or ():  # Azure has OpenAI's prices unless it names its own
            models += [_model(model) | {"listed": False} for model in providers[other].models]
        (folder / f"{provider.id}.json").write_text(json.dumps(models, separators=(",", ":")))


def _model(model: ModelInfo) -> dict[str, Any]:
    periods = model.prices if isinstance(model.prices, list) else [ConditionalPrice(prices=model.prices)]
    return {
        "id": model.id,
        "match": dataclasses.asdict(model.match),
        "window": model.context_window,
        "listed": not model.deprecated,
        "periods": [exported for period in periods if (exported := _period(period))],
    }


def _period(period: ConditionalPrice) -> dict[str, Any] | None:
    exported: dict[str, Any] = {name: _tiers(getattr(period.prices, field, None)) for name, field in RATES.items()}
    match period.constraint:
        case None:
            return exported
        case StartDateConstraint(start_date=date):
            return exported | {"since": date.isoformat()}
        case TimeOfDateConstraint(start_time=start, end_time=end):  # the package gives them in UTC
            return exported | {"hours": [start.strftime("%H:%M:%S"), end.strftime("%H:%M:%S")]}
    return None  # a kind of condition from a newer release of the package


def _tiers(price: Any) -> list[tuple[int, float]]:
    """Each tier is a size of prompt, and the price for prompts above that size."""
    if isinstance(price, TieredPrices):
        return [(-1, float(price.base)), *((tier.start, float(tier.price)) for tier in price.tiers)]
    return [] if price is None else [(-1, float(price))]


if __name__ == "__main__":
    export(Path(sys.argv[1]))
