"""A provider that was written for the first release builds and reads these by the fields that they had then."""

from dsh_acp import Request, Usage
from dsh_acp.seams.llm import Price


def test_the_earlier_fields_keep_their_places_and_their_meaning():
    usage = Usage(1_000_000, 1_000_000, 500_000)
    assert usage.counts() == {"input": 1_000_000, "output": 1_000_000, "cached": 500_000}
    price = Price(2, 8, 1, "CNY")
    assert (price.currency, price.of(usage)) == ("CNY", 9.5)
    request = Request("model", "", [], [], 100, "low", 7)
    assert (request.max_tokens, request.effort, request.stable_since) == (100, "low", 7)
