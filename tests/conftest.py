from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.fakes.agent import Agent
from tests.fakes.server import Server
from tests.project import Project

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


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
