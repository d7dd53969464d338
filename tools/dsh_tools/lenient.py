"""For the objects inside a tool's arguments."""

from dsh_acp.kernel import Config


class Lenient(Config):
    """Models add the keys that other agents' tools have, such as `id`. Those are dropped."""

    __pydantic_config__ = {"extra": "ignore"}  # noqa: RUF012
