"""The pytest plugin."""

from collections.abc import Iterator

import pytest

from .harness import Harness


@pytest.fixture
def dsh(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Harness]:
    """Provide an agent in this process, with a scratch home and workspace.

    The test fails if a log breaks an invariant.
    """
    with Harness(tmp_path_factory.mktemp("dsh")) as harness:
        yield harness
