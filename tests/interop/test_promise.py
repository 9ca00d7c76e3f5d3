import pytest

from tests.promise import World, a_crippled_base_never_turns_red_green, hold_the_promise


@pytest.mark.parametrize("seed", range(3, 100))
def test_never_green_without_evidence(project, serve, seed):
    hold_the_promise(World(project, serve), seed)


@pytest.mark.parametrize("seed", range(10, 25))
def test_a_crippled_base_never_turns_red_green(project, seed):
    a_crippled_base_never_turns_red_green(project, seed)
