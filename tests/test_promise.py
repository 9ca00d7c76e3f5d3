"""Never green without evidence. tests/interop/test_promise.py draws many more scenarios."""

import pytest

from tests.promise import World, hold_the_promise


@pytest.mark.parametrize("seed", range(24))
def test_never_green_without_evidence(project, serve, seed):
    hold_the_promise(World(project, serve), seed)
