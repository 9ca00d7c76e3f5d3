import pytest

from tests.promise import World, hold_the_promise


@pytest.mark.parametrize("seed", range(150))
def test_never_green_without_evidence(project, serve, seed):
    hold_the_promise(World(project, serve), seed)
