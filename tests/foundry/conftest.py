import pytest

from tests.fakes.foundry import Foundry
from tests.foundry.team import Team


@pytest.fixture
def foundry(closing, tmp_path):
    return closing(Foundry(tmp_path))


@pytest.fixture
def team(project, foundry):
    return Team(project, foundry)
