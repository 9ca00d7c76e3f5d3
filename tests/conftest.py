import gc
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.action.suites import SUITE
from tests.fakes.agent import Agent
from tests.fakes.foundry import Foundry
from tests.fakes.github import GitHub
from tests.fakes.runner import Runner
from tests.fakes.server import Server
from tests.foundry.team import Team
from tests.gate.scene import Scene
from tests.project import Project

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(50_000, 10, 10)  # as the command line does


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return Project(folder)


@pytest.fixture
def closing():
    """Enters a context manager, and leaves it when the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def serve(closing):
    """Starts a server from a function of Request to Response."""
    return lambda answer, **options: closing(Server(answer, **options))


@pytest.fixture
def agent(closing):
    """An agent that echoes, until a test sets its `reply`."""
    return closing(Agent())


@pytest.fixture
def github(closing):
    return closing(GitHub())


@pytest.fixture
def runner(github, project):
    project.config(SUITE)
    return Runner(github, project.folder)


@pytest.fixture
def foundry(closing, tmp_path):
    return closing(Foundry(tmp_path))


@pytest.fixture
def team(project, foundry):
    return Team(project, foundry)


@pytest.fixture
def scene(project, closing):
    return Scene(project, closing)
